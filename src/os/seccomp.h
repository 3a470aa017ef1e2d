/* Whether a seccomp filter would kill this process for a system call. Not for the recorder. */
#ifndef LAP_OS_SECCOMP_H
#define LAP_OS_SECCOMP_H

#include <stdbool.h>

/*
 * systemd's SystemCallFilter does so by default, and a filter cannot be read. So where there is
 * one, a child makes the call first, with arguments that no call accepts. If it is fatal, errno is
 * set to EPERM.
 */
bool lap_system_call_is_fatal(long number);

#endif
