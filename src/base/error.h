/*
 * Errors with a place. The code that finds a fault gives its cause and offset; the code that knows
 * the file adds the path on the way up. Nothing below the command line prints.
 */
#ifndef LAP_BASE_ERROR_H
#define LAP_BASE_ERROR_H

#include <lastlap/error.h>

#include <stddef.h>

void lap_error_set(struct lap_error *err, int status, uint64_t offset, const char *format, ...)
    __attribute__((format(printf, 4, 5)));
void lap_error_set_errno(struct lap_error *err, const char *path, const char *format, ...)
    __attribute__((format(printf, 3, 4)));
void lap_error_set_path(struct lap_error *err, const char *path);

/* These fill *err, which may be NULL, and give the status. As macros they show analysers that. */
#define lap_fail(err, status, offset, ...) (lap_error_set(err, status, offset, __VA_ARGS__), status)
#define lap_fail_errno(err, path, ...) (lap_error_set_errno(err, path, __VA_ARGS__), LAP_SYSTEM)
#define lap_fail_memory(err) lap_fail(err, LAP_NO_MEMORY, LAP_NO_OFFSET, "out of memory")

/* Passes a status through, naming the file if it is a failure that names none yet. */
static inline int lap_fail_in(struct lap_error *err, const char *path, int status)
{
    if (status < 0)
        lap_error_set_path(err, path);
    return status;
}

enum lap_severity {
    LAP_WARNING, /* Odd, but nothing was lost. */
    LAP_DAMAGE,  /* Part of the input could not be read; commands then exit with 3. */
};

/* Receives the problems that do not stop the work. Embed it to add state. */
struct lap_problems {
    void (*report)(struct lap_problems *self, enum lap_severity severity,
                   const struct lap_error *problem);
};

/* Reports one problem. problems and path may be NULL. */
void lap_problem(struct lap_problems *problems, enum lap_severity severity, const char *path,
                 uint64_t offset, const char *format, ...) __attribute__((format(printf, 5, 6)));

#endif
