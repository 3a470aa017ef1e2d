/* Stands in for trace.c in a build without hardware trace. */
#include "remote/session.h"

#include <errno.h>

void lap_gdb_session_forget_trace(struct lap_gdb_session *session)
{
    (void)session;
}

static bool refuse(struct lap_gdb_session *session, struct lap_cursor *arguments)
{
    (void)arguments;
    lap_gdb_session_explain(session, ENOTSUP,
                            "lastlap was built without hardware trace, which needs "
                            "libjson-c-dev");
    return true;
}

const struct lap_handler lap_trace_handlers[] = {{"jLLDBTrace", refuse}, {0}};
