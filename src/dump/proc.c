#include "dump/proc.h"

#include "base/macros.h"
#include "os/line.h"
#include "os/procfs.h"

#include <unistd.h>

/* qemu-user gives the emulated program's files only by these full names; else the emulator's. */
#define IN_PROC(proc, name) ((proc) == LAP_PROC_SELF ? "/proc/self/" name : (name))

static uint64_t take_hex(struct lap_text *rest, const char *separators)
{
    char digits[24];
    uint64_t value = 0;
    struct lap_text text = lap_text_split(rest, separators);

    LAP_FORMAT(digits, "0x%.*s", LAP_TEXT_ARGS(text));
    lap_parse_uint(lap_text_of(digits), &value);
    return value;
}

/* The whole file, NUL-terminated. Files in /proc do not tell their size. */
static char *read_all(int folder, const char *name, struct lap_scratch *scratch)
{
    int fd = openat(folder, name, O_RDONLY | O_CLOEXEC);
    LAP_LIST(char) text = {0};

    for (ssize_t got = fd >= 0; got > 0; text.count += got > 0 ? (size_t)got : 0) {
        if (text.count + 1 >= text.capacity)
            text.items = lap_scratch_grow(scratch, text.items, &text.capacity, 1);
        got = text.count + 1 < text.capacity
                  ? read(fd, text.items + text.count, text.capacity - text.count - 1)
                  : 0;
    }
    if (fd >= 0)
        close(fd);
    return text.items;
}

void lap_proc_mappings(int proc, struct lap_scratch *scratch, lap_mapping_list *out)
{
    char *line = read_all(proc, IN_PROC(proc, "maps"), scratch);

    /* /proc/self is the first thread's, and shows nothing once that has ended. */
    if (proc == LAP_PROC_SELF && line && !*line)
        line = read_all(proc, "/proc/thread-self/maps", scratch);
    for (char *end; line && (end = strchr(line, '\n')); line = end + 1) {
        struct lap_dump_mapping *mapping = LAP_LIST_ADD(scratch, out);
        struct lap_text rest = {line, (size_t)(end - line)};

        if (!mapping)
            return;
        *end = '\0';
        mapping->start = take_hex(&rest, "-");
        mapping->end = take_hex(&rest, " ");

        struct lap_text access = lap_text_split(&rest, " ");
        mapping->readable = memchr(access.start, 'r', access.size);
        mapping->executable = memchr(access.start, 'x', access.size);
        mapping->offset = take_hex(&rest, " ");
        lap_text_split(&rest, " "); /* The device, */
        lap_text_split(&rest, " "); /* and the inode. */
        mapping->path = lap_text_trim(rest).start;
    }
}

static uint64_t switches_in(const char *status)
{
    return lap_procfs_number(status, "voluntary_ctxt_switches") +
           lap_procfs_number(status, "nonvoluntary_ctxt_switches");
}

static bool read_task(int tasks, int32_t id, struct lap_proc_task *task)
{
    char path[48], status[4096];
    struct lap_procfs_stat stat;

    LAP_FORMAT(path, "%d/status", id);
    if (!lap_read_text(tasks, path, status, sizeof status))
        return false;

    int32_t inner_id = (int32_t)lap_procfs_number(status, "NSpid");
    *task = (struct lap_proc_task){
        .id = id,
        .state = lap_procfs_field(status, "State").start[0],
        .thread.tid = inner_id ? inner_id : id,
        .thread.switches = switches_in(status),
    };
    LAP_FORMAT(path, "%d/stat", id);
    if (!lap_procfs_stat(tasks, path, &stat))
        return false;
    memcpy(task->thread.comm, stat.comm, sizeof task->thread.comm);
    return !lap_task_state_is_dead(task->state) && !stat.is_exiting;
}

void lap_proc_tasks(int proc, struct lap_scratch *scratch, lap_task_list *out)
{
    struct lap_listing listing = {
        .fd = openat(proc, IN_PROC(proc, "task"), O_RDONLY | O_DIRECTORY | O_CLOEXEC)};
    struct lap_proc_task task, *added;

    if (listing.fd < 0)
        return;
    for (int32_t id; (id = lap_listing_next_id(&listing));)
        if (read_task(listing.fd, id, &task) && (added = LAP_LIST_ADD(scratch, out)))
            *added = task;
    close(listing.fd);
}

static void set_register(struct lap_dump_thread *thread, unsigned number, uint64_t value)
{
    thread->registers[number] = value;
    thread->known |= UINT64_C(1) << number;
}

void lap_proc_peek_registers(int proc, struct lap_proc_task *task)
{
    const struct lap_arch_info *arch = LAP_NATIVE;
    uint64_t words[LAP_COUNT(arch->syscall_arguments) + 3] = {0};
    char text[256], path[48];
    size_t count = 0;

    /* "running"; or a system call's number, its arguments if it is in one, and then sp and pc. */
    LAP_FORMAT(path, "%s/%d/syscall", IN_PROC(proc, "task"), task->id);
    lap_read_text(proc, path, text, sizeof text);
    for (struct lap_text rest = lap_text_of(text); rest.size && count < LAP_COUNT(words);)
        lap_parse_uint(lap_text_split(&rest, " "), &words[count++]);
    if (count < 2 || !words[count - 2] || !words[count - 1])
        return;
    for (size_t i = 0; count == LAP_COUNT(words) && i < LAP_COUNT(arch->syscall_arguments); i++)
        set_register(&task->thread, arch->syscall_arguments[i], words[i + 1]);
    set_register(&task->thread, arch->sp, words[count - 2]);
    set_register(&task->thread, arch->pc, words[count - 1]);
    task->thread.peeked_task = task->id;
}

bool lap_proc_has_run(int proc, const struct lap_dump_thread *thread)
{
    char path[48], status[4096];

    LAP_FORMAT(path, "%s/%d/status", IN_PROC(proc, "task"), thread->peeked_task);
    return !lap_read_text(proc, path, status, sizeof status) ||
           lap_procfs_field(status, "State").start[0] == 'R' ||
           switches_in(status) != thread->switches;
}

void lap_proc_identify(int proc, struct lap_identity *identity)
{
    struct lap_procfs_stat stat;
    ssize_t length = readlinkat(proc, IN_PROC(proc, "exe"), identity->executable,
                                sizeof identity->executable - 1);
    identity->executable[length > 0 ? length : 0] = '\0';
    identity->pid_namespace = lap_procfs_pid_namespace(proc);
    lap_procfs_stat(proc, IN_PROC(proc, "stat"), &stat);
    if (stat.stack_start && stat.environment_end > stat.stack_start) {
        identity->environment =
            (struct lap_range){stat.stack_start, stat.environment_end - stat.stack_start};
        identity->arguments =
            (struct lap_range){stat.arguments_start, stat.arguments_end - stat.arguments_start};
    }
}
