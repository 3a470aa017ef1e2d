/* Each preloaded library has its own copy, since RTLD_NEXT goes by the caller. */
#include "interpose/next.h"

#include <dlfcn.h>
#include <errno.h>

void lap_find_next(struct lap_wrapped *wrapped)
{
    int error = errno;

    wrapped->next = (void (*)(void))dlsym(RTLD_NEXT, wrapped->name);
    if (!wrapped->next)
        dlerror();
    errno = error;
}
