#include "base/error.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

__attribute__((format(printf, 4, 0))) static void
fill(struct lap_error *err, int status, uint64_t offset, const char *format, va_list args)
{
    /* Formatted aside, so that an argument may be err's own earlier message. */
    char message[sizeof err->message];

    vsnprintf(message, sizeof message, format, args);
    memcpy(err->message, message, strlen(message) + 1);
    err->status = status;
    err->system_error = 0;
    err->offset = offset;
    err->path[0] = '\0';
}

void lap_error_set(struct lap_error *err, int status, uint64_t offset, const char *format, ...)
{
    va_list args;

    if (!err)
        return;
    va_start(args, format);
    fill(err, status, offset, format, args);
    va_end(args);
}

void lap_error_set_errno(struct lap_error *err, const char *path, const char *format, ...)
{
    int cause = errno;
    va_list args;

    if (!err)
        return;
    va_start(args, format);
    fill(err, LAP_SYSTEM, LAP_NO_OFFSET, format, args);
    va_end(args);

    size_t used = strlen(err->message);
    snprintf(err->message + used, sizeof err->message - used, ": %s", strerror(cause));
    err->system_error = cause;
    lap_error_set_path(err, path);
}

void lap_error_set_path(struct lap_error *err, const char *path)
{
    if (!err || !path || err->path[0])
        return;

    size_t length = strlen(path);
    if (length < sizeof err->path)
        memcpy(err->path, path, length + 1);
    else
        snprintf(err->path, sizeof err->path, "...%s", path + length - (sizeof err->path - 4));
}

void lap_problem(struct lap_problems *problems, enum lap_severity severity, const char *path,
                 uint64_t offset, const char *format, ...)
{
    struct lap_error problem;
    va_list args;

    if (!problems)
        return;
    va_start(args, format);
    fill(&problem, LAP_BAD_DATA, offset, format, args);
    va_end(args);
    lap_error_set_path(&problem, path);
    problems->report(problems, severity, &problem);
}
