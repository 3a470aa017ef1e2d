/* The packets that change a target or let it run. A dump refuses them, in words where it can. */
#include "remote/session.h"

#include <errno.h>

static bool refuse_change(struct lap_gdb_session *session)
{
    return lap_gdb_session_refuse(session, EROFS, "a dump cannot be changed");
}

static bool conclude(struct lap_gdb_session *session, bool done, const char *failure)
{
    return done ? lap_gdb_session_reply(session, "OK")
                : lap_gdb_session_refuse(session, EIO, failure);
}

/* The values of the registers from `first` on, and then perhaps a thread. */
static bool write_some_registers(struct lap_gdb_session *session, struct lap_cursor *arguments,
                                 size_t first, size_t count)
{
    struct lap_target *target = session->target;
    const struct lap_register *registers = target->registers.items + first;
    uint8_t values[LAP_COUNT(target->registers.items)][LAP_REGISTER_MAX_SIZE] = {0};
    bool done = true;
    int32_t tid;

    if (!target->control)
        return refuse_change(session);
    for (size_t i = 0; i < count; i++)
        if (!lap_packet_take_bytes(arguments, values[i], registers[i].size))
            return false;
    if (!lap_gdb_session_take_thread(session, arguments, &tid))
        return lap_gdb_session_refuse(session, ESRCH, "no such thread");
    for (size_t i = 0; done && i < count; i++)
        done = target->control->write_register(target, tid, &registers[i], values[i]);
    return conclude(session, done, "the register cannot be written");
}

static bool write_registers(struct lap_gdb_session *session, struct lap_cursor *arguments)
{
    return write_some_registers(session, arguments, 0, session->target->registers.count);
}

static bool write_register(struct lap_gdb_session *session, struct lap_cursor *arguments)
{
    uint64_t number;

    return lap_packet_take_number(arguments, &number) &&
           number < session->target->registers.count && lap_packet_take(arguments, "=") &&
           write_some_registers(session, arguments, number, 1);
}

static bool write_memory(struct lap_gdb_session *session, struct lap_cursor *arguments)
{
    struct lap_target *target = session->target;
    uint8_t bytes[LAP_PACKET_MAX / 2];
    uint64_t address, length;

    if (!lap_packet_take_range(arguments, &address, &length) || length > sizeof(bytes) ||
        !lap_packet_take(arguments, ":") || !lap_packet_take_bytes(arguments, bytes, length))
        return false;
    if (!target->control)
        return refuse_change(session);
    return conclude(session, target->control->write_memory(target, address, bytes, length),
                    "the memory cannot be written");
}

/* Debuggers set some breakpoints unasked, so a dump accepts them. They are never reached. */
static bool set_breakpoint(struct lap_gdb_session *session, struct lap_cursor *arguments,
                           bool present)
{
    struct lap_target *target = session->target;
    uint64_t address, kind;

    return lap_packet_take_range(arguments, &address, &kind) &&
           conclude(session,
                    !target->control || target->control->set_breakpoint(target, address, present),
                    "there is no code at that address");
}

static bool insert_breakpoint(struct lap_gdb_session *session, struct lap_cursor *arguments)
{
    return set_breakpoint(session, arguments, true);
}

static bool remove_breakpoint(struct lap_gdb_session *session, struct lap_cursor *arguments)
{
    return set_breakpoint(session, arguments, false);
}

static bool pass_signals(struct lap_gdb_session *session, struct lap_cursor *arguments)
{
    uint64_t number;

    session->target->passed_signals = 0;
    while (lap_packet_take_number(arguments, &number)) {
        int signal = lap_gdb_session_signal_from_client(session, number);

        if (signal)
            session->target->passed_signals |= UINT64_C(1) << (signal - 1);
        lap_packet_take(arguments, ";");
    }
    return lap_gdb_session_reply(session, "OK");
}

/* Text for the debugger's console. It may be sent only while the target is thought to run. */
static void say(struct lap_gdb_session *session, const char *text)
{
    lap_out_char(&session->reply, 'O');
    lap_out_hex(&session->reply, text, strlen(text));
    lap_packet_write(&session->wire, session->reply.data, session->reply.used);
    session->reply.used = 0;
}

static bool resume(struct lap_gdb_session *session, const struct lap_action *actions, size_t count)
{
    struct lap_target *target = session->target;

    lap_gdb_session_forget_trace(session);
    if (!target->control)
        say(session, "lastlap: this is a dump, and cannot run\n");
    else if (target->threads.count)
        target->control->resume(target, actions, count);
    if (!target->running)
        lap_gdb_session_write_stop(session, &target->stop);
    return true;
}

/* "c", "s", "CSIGNAL" or "SSIGNAL". */
static bool take_action(const struct lap_gdb_session *session, struct lap_cursor *arguments,
                        struct lap_action *out)
{
    uint8_t letter = lap_cursor_u8(arguments);
    uint64_t number = 0;

    if (letter != 'c' && letter != 's' &&
        !((letter == 'C' || letter == 'S') && lap_packet_take_number(arguments, &number)))
        return false;
    *out = (struct lap_action){LAP_ALL_THREADS, letter == 's' || letter == 'S',
                               lap_gdb_session_signal_from_client(session, number)};
    return true;
}

/* The old form: the action is the selected thread's, and the others continue. */
static bool resume_selected(struct lap_gdb_session *session, struct lap_cursor *arguments)
{
    struct lap_action actions[] = {{0}, {.tid = LAP_ALL_THREADS}};
    bool chosen = lap_target_has_thread(session->target, session->selected_to_run);

    lap_cursor_seek(arguments, 0);
    if (!take_action(session, arguments, &actions[0]) || lap_cursor_left(arguments))
        return false;
    actions[0].tid = chosen ? session->selected_to_run : session->target->stop.tid;
    return resume(session, actions, chosen && actions[0].step ? 1 : 2);
}

static bool resume_each(struct lap_gdb_session *session, struct lap_cursor *arguments)
{
    /* An action takes two bytes or more. */
    LAP_AUTO_FREE struct lap_action *actions = calloc(arguments->size / 2, sizeof(*actions));
    bool any = !session->target->threads.count;
    size_t count = 0;

    if (lap_packet_take(arguments, "?"))
        return lap_gdb_session_reply(session, "vCont;c;C;s;S");
    if (!actions)
        return lap_gdb_session_refuse(session, ENOMEM, "out of memory");
    while (lap_packet_take(arguments, ";")) {
        struct lap_action *action = &actions[count++];

        if (!take_action(session, arguments, action) ||
            (lap_packet_take(arguments, ":") && !lap_packet_take_thread(arguments, &action->tid)))
            return false;
        if (action->tid == LAP_ANY_THREAD)
            action->tid = session->target->stop.tid;
        any |=
            action->tid == LAP_ALL_THREADS || lap_target_has_thread(session->target, action->tid);
    }
    if (!count || lap_cursor_left(arguments))
        return false;
    return any ? resume(session, actions, count)
               : lap_gdb_session_refuse(session, ESRCH, "no such thread");
}

static bool detach(struct lap_gdb_session *session, struct lap_cursor *arguments)
{
    /* "D1" asks to leave the process stopped, which nobody would then undo. */
    (void)arguments;
    if (session->target->control)
        session->target->control->detach(session->target);
    session->over = true;
    return lap_gdb_session_reply(session, "OK");
}

/* lldb sends "k" when it merely quits, so that lets the process go. It wants to hear of an end. */
static bool leave(struct lap_gdb_session *session, struct lap_cursor *arguments)
{
    detach(session, arguments);
    session->reply.used = 0;
    return lap_gdb_session_reply(session, "W00");
}

static bool kill_process(struct lap_gdb_session *session, struct lap_cursor *arguments)
{
    (void)arguments;
    if (session->target->control)
        session->target->control->kill(session->target);
    session->over = true;
    return lap_gdb_session_reply(session, "OK");
}

const struct lap_handler lap_control_handlers[] = {
    {"G", write_registers},
    {"P", write_register},
    {"M", write_memory},
    {"Z0,", insert_breakpoint},
    {"z0,", remove_breakpoint},
    {"QPassSignals:", pass_signals},
    {"vCont", resume_each},
    {"c", resume_selected},
    {"C", resume_selected},
    {"s", resume_selected},
    {"S", resume_selected},
    {"D", detach},
    {"k", leave},
    {"vKill", kill_process},
    {0},
};
