#include "supervise/dying.h"

#include "arena/clock.h"
#include "base/macros.h"
#include "os/line.h"
#include "supervise/live.h"
#include "symbols/core.h"

#include <elf.h>
#include <sys/mman.h>

enum {
    MAX_NOTES_END = 256 << 20 /* The notes of 20,000 threads with the largest registers. */
};

/* Copies the core up to `end`, or as far as it goes. */
static void copy_up_to(int from, int to, uint64_t end)
{
    char buffer[4096];

    for (uint64_t at = (uint64_t)lseek(to, 0, SEEK_END); at < end;) {
        ssize_t got = read(from, buffer, LAP_MIN(sizeof buffer, end - at));

        if (got <= 0 || write(to, buffer, (size_t)got) != got)
            return;
        at += (uint64_t)got;
    }
}

/* The kernel writes the headers, of which the notes' is the first, and then the notes. */
static int open_notes(int core_fd, struct lap_core **out, struct lap_error *err)
{
    LAP_AUTO_CLOSE int copy = memfd_create("core", MFD_CLOEXEC);
    struct {
        Elf64_Ehdr file;
        Elf64_Phdr notes;
    } headers = {0};
    char path[32];

    if (copy < 0)
        return lap_fail_errno(err, NULL, "cannot make room for the core's notes");
    copy_up_to(core_fd, copy, sizeof headers);
    if (pread(copy, &headers, sizeof headers, 0) != sizeof headers ||
        headers.notes.p_type != PT_NOTE)
        return lap_fail(err, LAP_BAD_DATA, LAP_NO_OFFSET,
                        "standard input is not a 64-bit core from the kernel: --dying belongs in "
                        "kernel.core_pattern");
    copy_up_to(core_fd, copy,
               LAP_MIN(headers.notes.p_offset + headers.notes.p_filesz, MAX_NOTES_END));
    LAP_FORMAT(path, "/proc/self/fd/%d", copy);
    return lap_core_open(path, NULL, out, err);
}

static void take_threads(struct lap_live *live, const struct lap_core *core,
                         struct lap_failure *failure)
{
    *failure = (struct lap_failure){
        {"signal", "caught as its core was being written", core->threads.items[0].tid, core->signal,
         core->code, core->sender, core->address},
        .time_ns = lap_clock_ns(CLOCK_MONOTONIC),
    };
    LAP_VEC_FOR (thread, &core->threads) {
        for (size_t i = 0; i < live->tasks.count; i++) {
            struct lap_dump_thread *own = &live->tasks.items[i].thread;

            if (own->tid != thread->tid)
                continue;
            own->known = thread->known;
            memcpy(own->registers, thread->registers, sizeof own->registers);
            if (own->tid == failure->cause.tid)
                failure->thread = *own;
        }
    }
}

int lap_recover_dying(pid_t pid, int core_fd, const struct lap_dump_settings *settings,
                      struct lap_dump_result *result, struct lap_error *err)
{
    LAP_AUTO(lap_core_close) struct lap_core *core = NULL;
    LAP_AUTO(lap_live_close) struct lap_live *live = NULL;
    LAP_AUTO_FREE struct lap_arena *head = calloc(1, sizeof *head);
    struct lap_failure failure, noted;
    int status = head ? open_notes(core_fd, &core, err) : lap_fail_memory(err);

    if (status < 0 || !core)
        return status;
    status = lap_live_open_any(pid, &live, err);
    if (status < 0)
        return status;
    if (!core->threads.count || core->pid != live->identity.pid)
        return lap_fail(err, LAP_BAD_ARGUMENT, LAP_NO_OFFSET,
                        "the core is not that of process %d; core_pattern should pass %%P", pid);
    if (lap_live_is_recording(live))
        lap_arena_copy_head(&live->arena, head);
    if (head->crash_dumped == LAP_CRASH_DUMPED)
        return 1;
    take_threads(live, core, &failure);
    /* The program's handler has killed it in a way that the recorder could not see. */
    if (lap_failure_load(&head->fault, &noted) && !(head->fault.flags & LAP_FAULT_HANDLED))
        failure = noted;
    status = lap_live_dump_failure(live, &failure, NULL, settings, result, err);
    if (status == 0 && live->file && !result->incomplete)
        lap_arena_file_remove(live->file, NULL);
    return status;
}
