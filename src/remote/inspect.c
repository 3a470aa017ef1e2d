/* The packets that look at a stopped target. */
#include "remote/session.h"

#include <elf.h>
#include <errno.h>
#include <inttypes.h>

static bool tell_stop(struct lap_gdb_session *session, struct lap_cursor *arguments)
{
    (void)arguments;
    lap_gdb_session_write_stop(session, &session->target->stop);
    return true;
}

static bool tell_thread_stop(struct lap_gdb_session *session, struct lap_cursor *arguments)
{
    const struct lap_target *target = session->target;
    struct lap_stop bystander = {LAP_STOP_NONE};

    if (!lap_packet_take_thread(arguments, &bystander.tid))
        return false;
    if (!lap_target_has_thread(target, bystander.tid))
        return lap_gdb_session_refuse(session, ESRCH, "no such thread");
    lap_gdb_session_write_stop(session,
                               bystander.tid == target->stop.tid ? &target->stop : &bystander);
    return true;
}

/* So a debugger that quits detaches, where it would kill a process that it had started. */
static bool tell_attached(struct lap_gdb_session *session, struct lap_cursor *arguments)
{
    (void)arguments;
    return lap_gdb_session_reply(session, "1");
}

static bool tell_current_thread(struct lap_gdb_session *session, struct lap_cursor *arguments)
{
    /* qCRC starts the same way. */
    if (lap_cursor_left(arguments))
        return true;
    lap_out_string(&session->reply, "QC");
    lap_gdb_session_write_thread(session, session->target->stop.tid, &session->reply);
    return true;
}

static bool tell_host(struct lap_gdb_session *session, struct lap_cursor *arguments)
{
    /* Unless the vendor is the one that lldb was built for, it takes this for another machine. */
    const char *triple = session->target->registers.arch->lldb_triple;

    (void)arguments;
    lap_out_string(&session->reply, "triple:");
    lap_out_hex(&session->reply, triple, strlen(triple));
    if (session->target->registers.signature_bits)
        lap_out_format(&session->reply, ";addressing_bits:%d",
                       __builtin_ctzll(session->target->registers.signature_bits));
    return lap_gdb_session_reply(session, ";ostype:linux;endian:little;ptrsize:8;");
}

static bool tell_process(struct lap_gdb_session *session, struct lap_cursor *arguments)
{
    /* qProcessInfoPID asks about other processes. */
    if (lap_cursor_left(arguments))
        return true;
    lap_out_format(&session->reply, "pid:%x;", (unsigned)session->target->pid);
    return tell_host(session, arguments);
}

static bool list_threads(struct lap_gdb_session *session, struct lap_cursor *arguments)
{
    (void)arguments;
    LAP_VEC_FOR (tid, &session->target->threads) {
        lap_out_char(&session->reply, session->reply.used ? ',' : 'm');
        lap_gdb_session_write_thread(session, *tid, &session->reply);
    }
    return session->reply.used || lap_gdb_session_reply(session, "l");
}

static bool end_list(struct lap_gdb_session *session, struct lap_cursor *arguments)
{
    (void)arguments;
    return lap_gdb_session_reply(session, "l");
}

static bool tell_alive(struct lap_gdb_session *session, struct lap_cursor *arguments)
{
    int32_t tid;

    if (!lap_packet_take_thread(arguments, &tid))
        return false;
    if (!lap_target_has_thread(session->target, tid))
        return lap_gdb_session_refuse(session, ESRCH, "no such thread");
    return lap_gdb_session_reply(session, "OK");
}

static bool write_register(struct lap_gdb_session *session, int32_t tid, size_t number)
{
    struct lap_target *target = session->target;
    const struct lap_register *which = &target->registers.items[number];
    uint8_t value[LAP_REGISTER_MAX_SIZE] = {0};
    bool is_mask = which->set == NT_ARM_PAC_MASK;
    bool known = is_mask || target->read_register(target, tid, which, value);

    if (is_mask)
        memcpy(value, &target->registers.signature_bits, which->size);
    if (known)
        lap_out_hex(&session->reply, value, which->size);
    for (size_t i = 0; !known && i < which->size; i++)
        lap_out_string(&session->reply, "xx");
    return known;
}

static bool read_registers(struct lap_gdb_session *session, struct lap_cursor *arguments)
{
    const struct lap_target *target = session->target;
    int32_t tid;

    if (!lap_gdb_session_take_thread(session, arguments, &tid))
        return lap_gdb_session_refuse(session, ESRCH, "no such thread");
    for (size_t number = 0; number < target->registers.count; number++) {
        const struct lap_register *which = &target->registers.items[number];
        size_t start = session->reply.used;

        /* gdb hangs up unless the thread that stopped has a program counter. */
        if (!write_register(session, tid, number) && which == target->registers.pc &&
            tid == target->stop.tid && !session->reply.error)
            memset(session->reply.data + start, '0', 2 * which->size);
    }
    return true;
}

static bool read_register(struct lap_gdb_session *session, struct lap_cursor *arguments)
{
    uint64_t number;
    int32_t tid;

    if (!lap_packet_take_number(arguments, &number) || number >= session->target->registers.count)
        return false;
    if (!lap_gdb_session_take_thread(session, arguments, &tid))
        return lap_gdb_session_refuse(session, ESRCH, "no such thread");
    /* lldb would make up a value for "xx". */
    if (!write_register(session, tid, number) && session->lldb)
        return lap_gdb_session_refuse(session, ENODATA, "the register was not captured");
    return true;
}

static bool read_memory(struct lap_gdb_session *session, struct lap_cursor *arguments)
{
    struct lap_target *target = session->target;
    uint8_t bytes[LAP_PACKET_MAX / 2];
    uint64_t address, length;

    if (!lap_packet_take_range(arguments, &address, &length))
        return false;
    length = LAP_MIN(length, LAP_MIN(sizeof(bytes), UINT64_MAX - address));

    size_t known = length ? target->read_memory(target, address, bytes, length) : 0;

    if (!known)
        return lap_gdb_session_refuse(session, EFAULT,
                                      target->captured ? "the memory is not in the dump"
                                                       : "the memory cannot be read");
    lap_out_hex(&session->reply, bytes, known);
    return true;
}

/* An attribute's value. A debugger drops the whole document for one byte that XML forbids. */
static void write_xml_text(struct lap_out *out, const char *text)
{
    struct lap_out safe = {0};

    if (lap_out_open(&safe, -1, NULL) == 0)
        lap_out_text_string(&safe, text);
    for (size_t i = 0; i < safe.used; i++) {
        if (strchr("<>&\"", safe.data[i]))
            lap_out_format(out, "&#%d;", safe.data[i]);
        else
            lap_out_char(out, safe.data[i]);
    }
    lap_out_close(&safe);
}

static void write_threads(struct lap_gdb_session *session, struct lap_out *out)
{
    lap_out_string(out, "<threads>\n");
    LAP_VEC_FOR (tid, &session->target->threads) {
        lap_out_string(out, "<thread id=\"");
        lap_gdb_session_write_thread(session, *tid, out);
        lap_out_string(out, "\" name=\"");
        write_xml_text(out, session->target->thread_name(session->target, *tid));
        lap_out_string(out, "\"/>\n");
    }
    lap_out_string(out, "</threads>\n");
}

static void write_library(struct lap_out *out, const struct lap_library *library)
{
    /* The loader's own entry is not in a dump, but "lm" must differ between libraries. */
    lap_out_string(out, "<library name=\"");
    write_xml_text(out, library->path);
    lap_out_format(out,
                   "\" lmid=\"0x0\" lm=\"0x%" PRIx64 "\" l_addr=\"0x%" PRIx64 "\" l_ld=\"0x%" PRIx64
                   "\"/>\n",
                   library->dynamic_section, library->bias, library->dynamic_section);
}

/*
 * lldb learns of the program from this list, and then forgets where everything is loaded. So it is
 * told only the first time; it asks again before it shows anything.
 */
static bool is_listed(const struct lap_gdb_session *session, const struct lap_library *library)
{
    if (library->path == session->target->executable)
        return session->lldb && !session->libraries_listed;
    return session->lldb || !library->is_vdso;
}

static void write_libraries(struct lap_gdb_session *session, struct lap_out *out)
{
    const struct lap_target *target = session->target;

    lap_out_string(out, "<library-list-svr4 version=\"1.0\">\n");
    LAP_VEC_FOR (library, &target->libraries)
        if (is_listed(session, library))
            write_library(out, library);
    lap_out_string(out, "</library-list-svr4>\n");
}

static bool write_object(struct lap_gdb_session *session, struct lap_cursor *arguments)
{
    const struct lap_target *target = session->target;
    struct lap_out *out = &session->reply;
    uint64_t pid;

    if (lap_packet_take(arguments, "features:read:target.xml:"))
        lap_registers_describe(&target->registers, out);
    else if (lap_packet_take(arguments, "threads:read::"))
        write_threads(session, out);
    else if (target->captured && lap_packet_take(arguments, "libraries-svr4:read::"))
        write_libraries(session, out);
    else if (lap_packet_take(arguments, "auxv:read::"))
        lap_out_bytes(out, target->auxiliary_vector.items,
                      target->auxiliary_vector.count * sizeof(uint64_t));
    else if (lap_packet_take(arguments, "exec-file:read:") &&
             (lap_packet_take_number(arguments, &pid), lap_packet_take(arguments, ":")))
        lap_out_string(out, target->executable);
    else
        return false;
    return true;
}

/* Makes the whole object, and keeps the part that was asked for. 'l' says that it is the last. */
static bool read_object(struct lap_gdb_session *session, struct lap_cursor *arguments)
{
    struct lap_out *out = &session->reply;
    struct lap_cursor name = *arguments;
    bool libraries = lap_packet_take(&name, "libraries");
    uint64_t offset, length;

    lap_out_char(out, 'l');
    if (!write_object(session, arguments)) {
        out->used = 0;
        return true;
    }
    if (out->error || !lap_packet_take_range(arguments, &offset, &length))
        return false;

    size_t size = out->used - 1;

    offset = LAP_MIN(offset, size);
    if (length < size - offset)
        out->data[0] = 'm';
    length = LAP_MIN(length, size - offset);
    memmove(out->data + 1, out->data + 1 + offset, length);
    out->used = 1 + length;
    session->libraries_listed |= libraries && out->data[0] == 'l';
    return true;
}

const struct lap_handler lap_inspect_handlers[] = {
    {"?", tell_stop},
    {"qThreadStopInfo", tell_thread_stop},
    {"qAttached", tell_attached},
    {"qC", tell_current_thread},
    {"qHostInfo", tell_host},
    {"qProcessInfo", tell_process},
    {"qfThreadInfo", list_threads},
    {"qsThreadInfo", end_list},
    {"qXfer:", read_object},
    {"T", tell_alive},
    {"g", read_registers},
    {"p", read_register},
    {"m", read_memory},
    {0},
};
