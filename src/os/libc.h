/* What the recorder uses of glibc, and musl lacks. */
#ifndef LAP_OS_LIBC_H
#define LAP_OS_LIBC_H

#include <errno.h>
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

#ifndef __GLIBC__

#define __GLIBC_PREREQ(major, minor) 0

#define TEMP_FAILURE_RETRY(call)                                                                   \
    ({                                                                                             \
        long result_;                                                                              \
        while ((result_ = (call)) == -1 && errno == EINTR)                                         \
            ;                                                                                      \
        result_;                                                                                   \
    })

#define getcpu(cpu, node) syscall(SYS_getcpu, cpu, node, NULL)

#endif

#endif
