/*
 * The gdb-remote server, over a small made-up process that can run and has trace. The input is fed
 * as it is, and then line by line as payloads, so that checksums do not hide the handlers.
 */
#include "remote/session.h"

#include <sys/mman.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

#define MEMORY_START 0x1100

static uint8_t memory[2048];

static const char *thread_name(struct lap_target *target, int32_t tid)
{
    (void)target;
    return tid == 1 ? "main" : "<\xff\x01>";
}

static bool read_register(struct lap_target *target, int32_t tid, const struct lap_register *which,
                          uint8_t *out)
{
    if (!lap_target_has_thread(target, tid))
        abort();
    memset(out, tid, which->size);
    return which->size == 8;
}

static bool write_register(struct lap_target *target, int32_t tid, const struct lap_register *which,
                           const uint8_t *value)
{
    memcpy(memory, value, which->size);
    return lap_target_has_thread(target, tid);
}

static size_t read_memory(struct lap_target *target, uint64_t address, uint8_t *out, size_t size)
{
    (void)target;
    memset(out, 0, size);
    return address >= MEMORY_START ? LAP_MIN(size, sizeof(memory)) : 0;
}

static bool write_memory(struct lap_target *target, uint64_t address, const void *data, size_t size)
{
    (void)target;
    memcpy(memory, data, LAP_MIN(size, sizeof(memory)));
    return address >= MEMORY_START;
}

/* No file of this machine is opened, whatever the name. */
static int open_file(struct lap_target *target, const char *path)
{
    static const char text[] = "1000-2000 r-xp 00000000 00:00 0    /a b\n3000-4000 ---p\n";
    int fd = memfd_create("file", MFD_CLOEXEC);

    (void)target, (void)path;
    return pwrite(fd, text, sizeof(text) - 1, 0) < 0 ? -1 : fd;
}

static bool set_breakpoint(struct lap_target *target, uint64_t address, bool present)
{
    (void)target;
    return !present || address >= MEMORY_START;
}

static void resume(struct lap_target *target, const struct lap_action *actions, size_t count)
{
    const struct lap_action *last = &actions[count - 1];

    target->running = !last->step;
    target->stop = (struct lap_stop){LAP_STOP_ATTACHED + last->signal % LAP_STOP_KILLED, 2,
                                     last->signal, "a description"};
}

static void halt(struct lap_target *target)
{
    target->running = false;
}

static void feed(struct lap_gdb_session *session, const uint8_t *data, size_t size)
{
    for (size_t used = 0; used < size && !session->over; session->wire.used = 0)
        used += lap_gdb_session_feed(session, data + used, size - used);
    lap_gdb_session_check(session);
}

static void feed_lines(struct lap_gdb_session *session, const uint8_t *data, size_t size)
{
    LAP_SCOPED(lap_out_close) struct lap_out packet = {0};

    if (lap_out_open(&packet, -1, NULL) < 0)
        return;
    for (size_t start = 0, end = 0; start < size; start = ++end) {
        while (end < size && data[end] != '\n')
            end++;
        packet.used = 0;
        lap_packet_write(&packet, data + start, end - start);
        feed(session, (const uint8_t *)packet.data, packet.used);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const struct lap_target_control control = {
        write_register, write_memory, set_breakpoint, resume, halt, halt, halt, halt};
    struct lap_saved_memory captured = {
        .pieces = {&(struct lap_saved_memory_piece){MEMORY_START, memory, 99}, 1}};
    struct lap_hw_recording recording = {
        .kind = LAP_HW_INTEL_PT,
        .clock = {1, 2, 3},
        .buffers = {(struct lap_hw_buffer[]){{memory, 64, 3, -1}, {memory, 0, -1, 2}}, 2},
        .switches = {&(struct lap_hw_switch){5, LAP_SWITCH_IN, 3, 1, 2}, 1},
    };

    for (int framed = 0; framed < 2; framed++) {
        struct lap_target target = {
            .pid = 1,
            .executable = "/program",
            .threads = {(int32_t[]){1, 2}, 2},
            .stop = {LAP_STOP_SIGNAL, 1, 11},
            .auxiliary_vector = {(uint64_t[]){9, 0x1234, 0, 0}, 4},
            .captured = size % 2 ? &captured : NULL,
            .libraries = {&(struct lap_library){"/lib&.so", 0x1000, 0x2000}, 1},
            .recording = &recording,
            .thread_name = thread_name,
            .read_register = read_register,
            .read_memory = read_memory,
            .open_file = open_file,
            .control = size % 2 ? NULL : &control,
        };
        LAP_AUTO(lap_gdb_session_close) struct lap_gdb_session *session = NULL;

        lap_registers_list(size % 3 ? &lap_arch_x86_64 : &lap_arch_aarch64, 0, &target.registers);
        if (lap_gdb_session_open(&target, &session, NULL) == 0)
            (framed ? feed_lines : feed)(session, data, size);
    }
    return 0;
}
