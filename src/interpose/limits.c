/* The calls by which a process gives up what a dump would need, and locks its memory. */
#include "interpose/next.h"

#include <sys/mman.h>
#include <unistd.h>

#define WRAPPED(X) X(setuid) X(seteuid) X(setreuid) X(setresuid) X(chroot) X(mlockall)
LAP_WRAPPERS(limits, WRAPPED);

#define SAME_USER ((uid_t)-1)

static void becoming(uid_t effective)
{
    if (effective != SAME_USER)
        LAP_TELL(confining, effective);
}

int LAP_WRAPPER(setuid)(uid_t user)
{
    becoming(user);
    return LAP_NEXT(setuid)(user);
}

int LAP_WRAPPER(seteuid)(uid_t effective)
{
    becoming(effective);
    return LAP_NEXT(seteuid)(effective);
}

int LAP_WRAPPER(setreuid)(uid_t real, uid_t effective)
{
    becoming(effective);
    return LAP_NEXT(setreuid)(real, effective);
}

int LAP_WRAPPER(setresuid)(uid_t real, uid_t effective, uid_t saved)
{
    becoming(effective);
    return LAP_NEXT(setresuid)(real, effective, saved);
}

int LAP_WRAPPER(chroot)(const char *path)
{
    LAP_TELL(confining, SAME_USER);
    return LAP_NEXT(chroot)(path);
}

int LAP_WRAPPER(mlockall)(int flags)
{
    return lap_recorder_hooks ? lap_recorder_hooks->mlockall(flags) : LAP_NEXT(mlockall)(flags);
}
