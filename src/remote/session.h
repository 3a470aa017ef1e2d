/*
 * One debugger's conversation with one target. It does no input or output: bytes are fed in, and
 * the answers gather in `wire`. The packets are handled by topic, in inspect.c, control.c,
 * files.c and trace.c; an unknown one gets the empty reply, as the protocol asks.
 */
#ifndef LAP_REMOTE_SESSION_H
#define LAP_REMOTE_SESSION_H

#include "remote/packet.h"
#include "remote/target.h"

struct lap_gdb_session {
    struct lap_target *target;
    struct lap_out wire; /* To be sent; whoever sends it empties it. */
    bool over;

    struct lap_out reply; /* The payload that a handler writes. */
    bool greeted, libraries_listed;
    int32_t selected, selected_to_run; /* By "Hg" and "Hc". */
    LAP_VEC(int) files;                /* That the client has open. */

    /* What the client has asked for. */
    bool no_acknowledgements, multiprocess, breakpoint_reasons, exec_reasons, error_texts;
    bool lldb; /* It has more keys in stop replies, and Linux's signal numbers for gdb's. */

    struct lap_trace_view *trace; /* As of this stop, so that sizes and data agree. May be NULL. */

    struct lap_packet_reader reader;
};

int lap_gdb_session_open(struct lap_target *target, struct lap_gdb_session **out,
                         struct lap_error *err);
void lap_gdb_session_close(struct lap_gdb_session *session);
LAP_DEFINE_AUTO(struct lap_gdb_session, lap_gdb_session_close)

/* Takes bytes up to the end of the first packet, and returns how many. */
size_t lap_gdb_session_feed(struct lap_gdb_session *session, const uint8_t *bytes, size_t size);

/* Call after SIGCHLD: tells the client if the process has stopped. */
void lap_gdb_session_check(struct lap_gdb_session *session);

/* The rest is for the handlers. */

struct lap_handler {
    const char *prefix;
    /*
     * False if the arguments are malformed. A handler that leaves the target running has no reply.
     */
    bool (*handle)(struct lap_gdb_session *session, struct lap_cursor *arguments);
};

/* Each ends with a zeroed entry. */
extern const struct lap_handler lap_inspect_handlers[], lap_control_handlers[], lap_file_handlers[],
    lap_trace_handlers[];

/* These return true, for a handler to return. `number` is an errno. */
bool lap_gdb_session_reply(struct lap_gdb_session *session, const char *text);
bool lap_gdb_session_refuse(struct lap_gdb_session *session, int number, const char *text);

/* An error with its text, whether or not the client has asked for texts. */
void lap_gdb_session_explain(struct lap_gdb_session *session, int number, const char *text);

void lap_gdb_session_write_thread(const struct lap_gdb_session *session, int32_t tid,
                                  struct lap_out *out);

/*
 * Takes lldb's ";thread:TID;" if it is next; else gives the selected thread. False if it has gone.
 */
bool lap_gdb_session_take_thread(const struct lap_gdb_session *session,
                                 struct lap_cursor *arguments, int32_t *out);

/* trace.c */
void lap_gdb_session_forget_trace(struct lap_gdb_session *session);

/* stop.c */
void lap_gdb_session_write_stop(struct lap_gdb_session *session, const struct lap_stop *stop);
int lap_gdb_session_signal_from_client(const struct lap_gdb_session *session,
                                       uint64_t number); /* Or 0. */

#endif
