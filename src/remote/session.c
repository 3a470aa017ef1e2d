#include "remote/session.h"

#include <errno.h>

int lap_gdb_session_open(struct lap_target *target, struct lap_gdb_session **out,
                         struct lap_error *err)
{
    LAP_AUTO(lap_gdb_session_close) struct lap_gdb_session *session = calloc(1, sizeof(*session));

    if (!session)
        return lap_fail_memory(err);
    session->target = target;

    int status = lap_out_open(&session->wire, -1, err);

    if (status == 0)
        status = lap_out_open(&session->reply, -1, err);
    if (status == 0)
        *out = LAP_TAKE(session);
    return status;
}

void lap_gdb_session_close(struct lap_gdb_session *session)
{
    if (!session)
        return;
    LAP_VEC_FOR (fd, &session->files)
        close(*fd);
    LAP_VEC_FREE(&session->files);
    lap_gdb_session_forget_trace(session);
    lap_out_close(&session->wire);
    lap_out_close(&session->reply);
    free(session);
}

bool lap_gdb_session_reply(struct lap_gdb_session *session, const char *text)
{
    lap_out_string(&session->reply, text);
    return true;
}

void lap_gdb_session_explain(struct lap_gdb_session *session, int number, const char *text)
{
    session->reply.used = 0;
    lap_out_format(&session->reply, "E%02x;", number);
    lap_out_hex(&session->reply, text, strlen(text));
}

bool lap_gdb_session_refuse(struct lap_gdb_session *session, int number, const char *text)
{
    lap_gdb_session_explain(session, number, text);
    /* gdb would take anything longer for data. */
    if (!session->error_texts)
        session->reply.used = strlen("E00");
    return true;
}

void lap_gdb_session_write_thread(const struct lap_gdb_session *session, int32_t tid,
                                  struct lap_out *out)
{
    if (session->multiprocess)
        lap_out_format(out, "p%x.", (unsigned)session->target->pid);
    lap_out_format(out, "%x", (unsigned)tid);
}

bool lap_gdb_session_take_thread(const struct lap_gdb_session *session,
                                 struct lap_cursor *arguments, int32_t *out)
{
    *out = session->selected;
    if (lap_packet_take(arguments, ";thread:") && !lap_packet_take_thread(arguments, out))
        return false;
    if (*out <= LAP_ANY_THREAD)
        *out = session->target->stop.tid;
    return lap_target_has_thread(session->target, *out);
}

static bool offers(const struct lap_cursor *arguments, const char *feature)
{
    return memmem(arguments->data, arguments->size, feature, strlen(feature)) != NULL;
}

static bool agree_features(struct lap_gdb_session *session, struct lap_cursor *arguments)
{
    session->multiprocess = offers(arguments, "multiprocess+");
    session->breakpoint_reasons = offers(arguments, "swbreak+");
    session->exec_reasons = offers(arguments, "exec-events+");
    lap_out_format(&session->reply,
                   "PacketSize=%x;QStartNoAckMode+;QPassSignals+;qXfer:features:read+;"
                   "qXfer:threads:read+;qXfer:auxv:read+;qXfer:exec-file:read+;swbreak+;"
                   "vContSupported+%s%s%s",
                   LAP_PACKET_MAX, session->multiprocess ? ";multiprocess+" : "",
                   session->exec_reasons ? ";exec-events+" : "",
                   session->target->captured ? ";qXfer:libraries-svr4:read+" : "");
    return true;
}

static bool stop_acknowledging(struct lap_gdb_session *session, struct lap_cursor *arguments)
{
    (void)arguments;
    session->no_acknowledgements = true;
    return lap_gdb_session_reply(session, "OK");
}

/* lldb takes a server that knows this packet for its own, and sends it Linux's signal numbers. */
static bool accept_thread_suffix(struct lap_gdb_session *session, struct lap_cursor *arguments)
{
    (void)arguments;
    session->lldb = true;
    return lap_gdb_session_reply(session, "OK");
}

static bool enable_error_texts(struct lap_gdb_session *session, struct lap_cursor *arguments)
{
    (void)arguments;
    session->error_texts = true;
    return lap_gdb_session_reply(session, "OK");
}

static bool select_thread(struct lap_gdb_session *session, struct lap_cursor *arguments)
{
    bool to_run = lap_packet_take(arguments, "c");
    int32_t tid;

    if ((!to_run && !lap_packet_take(arguments, "g")) || !lap_packet_take_thread(arguments, &tid))
        return false;
    if (tid > LAP_ANY_THREAD && !lap_target_has_thread(session->target, tid))
        return lap_gdb_session_refuse(session, ESRCH, "no such thread");
    *(to_run ? &session->selected_to_run : &session->selected) = tid;
    return lap_gdb_session_reply(session, "OK");
}

static const struct lap_handler session_handlers[] = {
    {"qSupported", agree_features},
    {"QStartNoAckMode", stop_acknowledging},
    {"QThreadSuffixSupported", accept_thread_suffix},
    {"QEnableErrorStrings", enable_error_texts},
    {"H", select_thread},
    {0},
};

static void dispatch(struct lap_gdb_session *session)
{
    static const struct lap_handler *const topics[] = {session_handlers, lap_inspect_handlers,
                                                       lap_control_handlers, lap_file_handlers,
                                                       lap_trace_handlers};
    struct lap_cursor arguments = lap_cursor_over(session->reader.payload, session->reader.size);

    for (size_t i = 0; i < LAP_COUNT(topics); i++) {
        for (const struct lap_handler *handler = topics[i]; handler->prefix; handler++) {
            if (!lap_packet_take(&arguments, handler->prefix))
                continue;
            if (!handler->handle(session, &arguments))
                lap_gdb_session_refuse(session, EINVAL, "malformed packet");
            return;
        }
    }
}

static void send_reply(struct lap_gdb_session *session)
{
    if (session->reply.error) {
        session->reply.error = 0;
        lap_gdb_session_refuse(session, ENOMEM, "out of memory");
    }
    lap_packet_write(&session->wire, session->reply.data, session->reply.used);
}

static void acknowledge(struct lap_gdb_session *session, char mark)
{
    if (!session->no_acknowledgements)
        lap_out_char(&session->wire, mark);
}

static void answer(struct lap_gdb_session *session, bool too_long)
{
    acknowledge(session, '+');
    session->greeted = true;
    /*
     * The only reply that the client can now expect is the one that says why the process stopped.
     */
    if (session->target->running)
        return;
    session->reply.used = 0;
    if (too_long)
        lap_gdb_session_refuse(session, E2BIG, "the packet is longer than PacketSize");
    else
        dispatch(session);
    if (!session->target->running)
        send_reply(session);
}

static void report_any_stop(struct lap_gdb_session *session)
{
    if (session->target->running)
        return;
    session->reply.used = 0;
    lap_gdb_session_write_stop(session, &session->target->stop);
    send_reply(session);
}

void lap_gdb_session_check(struct lap_gdb_session *session)
{
    if (!session->target->running)
        return;
    session->target->control->check(session->target);
    report_any_stop(session);
}

static void react(struct lap_gdb_session *session, enum lap_packet_event event)
{
    struct lap_target *target = session->target;

    switch (event) {
    case LAP_PACKET_READY:
    case LAP_PACKET_TOO_LONG:
        answer(session, event == LAP_PACKET_TOO_LONG);
        break;
    case LAP_PACKET_CORRUPT:
        acknowledge(session, '-');
        break;
    case LAP_PACKET_REPEAT:
        if (session->greeted && !session->no_acknowledgements && !target->running)
            send_reply(session);
        break;
    case LAP_PACKET_INTERRUPT:
        if (target->running) {
            target->control->interrupt(target);
            report_any_stop(session);
        }
        break;
    case LAP_PACKET_NOISE:
        /* No debugger starts so. A web page that has the user's browser post to the port does. */
        session->over |= !session->greeted;
        break;
    case LAP_PACKET_NOTHING:
        break;
    }
}

size_t lap_gdb_session_feed(struct lap_gdb_session *session, const uint8_t *bytes, size_t size)
{
    enum lap_packet_event event = LAP_PACKET_NOTHING;
    size_t used = 0;

    while (used < size && event == LAP_PACKET_NOTHING)
        event = lap_packet_feed(&session->reader, bytes[used++]);
    react(session, event);
    return used;
}
