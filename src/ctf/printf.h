/* printf() over recorded arguments, for a format that comes from a trace and is not trusted. */
#ifndef LAP_CTF_PRINTF_H
#define LAP_CTF_PRINTF_H

#include "base/out.h"
#include "timeline/event.h"

enum {
    CTF_MAX_WIDTH = 1024, /* And precision, of a number. */
    CTF_MAX_MESSAGE = 1 << 16,
};

/*
 * A conversion that is malformed or lacks its argument is copied as it stands, and an argument of
 * the wrong type is shown as what it is. %n writes nothing. The result holds no NUL. Returns false
 * if something was left out: past these limits, or of a string that was recorded cut.
 */
bool lap_ctf_printf(struct lap_out *out, const char *format, struct lap_fields arguments);

#endif
