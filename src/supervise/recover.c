#include "supervise/recover.h"

#include "arena/clock.h"
#include "base/macros.h"
#include "base/search.h"
#include "dump/arena.h"
#include "dump/failure.h"
#include "os/line.h"
#include "symbols/core.h"

#include <elf.h>
#include <inttypes.h>
#include <signal.h>
#include <sys/wait.h>

/* The arena's head in the present layout, to be freed; NULL when out of memory. */
static struct lap_arena *read_head(const struct lap_arena_file *file)
{
    struct lap_file_memory bytes = lap_file_memory(file->fd);
    struct lap_arena_source source = {&bytes.memory, NULL, file->identity.address,
                                      file->whole ? file->identity.version : LAP_ARENA_VERSION};
    struct lap_arena *head = calloc(1, sizeof *head);

    if (head)
        lap_arena_copy_head(&source, head);
    return head;
}

static int signal_in(int wait_status)
{
    return wait_status != LAP_STATUS_UNKNOWN && WIFSIGNALED(wait_status) ? WTERMSIG(wait_status)
                                                                         : 0;
}

static bool find_crash(const struct lap_arena *head, int wait_status, struct lap_failure *out)
{
    if (!head || !lap_failure_load(&head->fault, out))
        return false;
    /* A handler may return with its signal raised again, or into abort(), and not be seen again. */
    if (head->fault.flags & LAP_FAULT_HANDLED)
        return signal_in(wait_status) == out->cause.signal &&
               ((head->fault.flags & LAP_FAULT_GAVE_UP) || out->cause.signal == SIGABRT);
    return true;
}

bool lap_arena_file_has_crashed(const struct lap_arena_file *file, int wait_status)
{
    struct lap_failure failure;
    int32_t tid = 0;

    if (pread(file->fd, &tid, sizeof tid, offsetof(struct lap_arena, fault.tid)) <= 0 || !tid)
        return false;

    LAP_AUTO_FREE struct lap_arena *head = read_head(file);
    return find_crash(head, wait_status, &failure);
}

int lap_recover_arena(const struct lap_arena_file *file, int wait_status,
                      const struct lap_dump_settings *settings, struct lap_dump_result *result,
                      struct lap_error *err)
{
    LAP_AUTO_FREE struct lap_arena *head = read_head(file);
    struct lap_file_memory bytes = lap_file_memory(file->fd);
    struct lap_saved_stack saved = lap_saved_stack_of(head ? &head->fault : NULL);
    const struct lap_dump_cause exited = {"exit", "", -1, .code = WEXITSTATUS(wait_status)};
    struct lap_failure failure;
    struct lap_dump_request request = {
        .arena_file = &bytes.memory,
        .identity = file->whole ? &file->identity : NULL,
        .causes = &(struct lap_dump_cause){"killed", "", -1, signal_in(wait_status)},
        .cause_count = 1,
    };

    if (wait_status != LAP_STATUS_UNKNOWN && WIFEXITED(wait_status))
        request.causes = &exited;
    if (find_crash(head, wait_status, &failure)) {
        failure.cause.reason = "no dump was made at the time";
        request.causes = &failure.cause;
        request.threads = &failure.thread;
        request.thread_count = 1;
        request.saved_memory = &saved.memory;
        request.time_ns = failure.time_ns;
        request.time_is_exact = true;
    }
    return lap_write_dump(&request, file->status.st_uid, settings, result, err);
}

struct core_source {
    struct lap_memory memory;
    const struct lap_core *core;
    struct lap_identity identity;
    uint64_t arena_address;
    struct lap_arena_file *file;
};

static void read_core(struct lap_memory *self, struct lap_read *reads, size_t count)
{
    const struct lap_core *core = LAP_CONTAINER(self, struct core_source, memory)->core;

    /* Segment by segment, because a core also holds memory that the process had protected. */
    for (struct lap_read *read = reads; read < reads + count; read++) {
        read->got = 0;
        for (size_t got = 1; got && read->got < read->size; read->got += got) {
            uint64_t address = read->address + read->got;
            const struct lap_core_segment *segment = lap_core_segment_at(core, address);

            if (!segment || !segment->readable)
                break;
            got = lap_core_read(core, address, (char *)read->into + read->got,
                                LAP_MIN(read->size - read->got, segment->end - address));
        }
    }
}

static bool find_arena_in_core(struct core_source *source)
{
    LAP_VEC_FOR (segment, &source->core->segments) {
        if (segment->size >= sizeof(struct lap_arena) &&
            lap_dump_read_identity(&source->memory, segment->start, &source->identity) == 0 &&
            source->identity.address == segment->start) {
            source->arena_address = segment->start;
            return true;
        }
    }
    return false;
}

/* Takes an orphan only if the core has a file of that name mapped where the orphan says it was. */
static int take_if_mapped(struct lap_arena_file **file, void *context)
{
    struct core_source *source = context;
    char path[LAP_MAX_PATH];

    LAP_VEC_FOR (mapping, &source->core->mappings) {
        if (mapping->start == (*file)->identity.address &&
            lap_arena_path_of_mapping(mapping->path, path) &&
            strcmp(basename(path), basename((*file)->path)) == 0 && lap_arena_file_claim(*file)) {
            source->identity = (*file)->identity;
            source->file = LAP_TAKE(*file);
            return 1;
        }
    }
    return 0;
}

static bool find_arena_file(struct core_source *source)
{
    char path[LAP_MAX_PATH];

    LAP_VEC_FOR (mapping, &source->core->mappings) {
        LAP_AUTO(lap_arena_file_close) struct lap_arena_file *file = NULL;

        if (!mapping->offset && lap_arena_path_of_mapping(mapping->path, path) &&
            lap_arena_file_open(path, &file, NULL) == 0 && take_if_mapped(&file, source))
            return true;
    }
    return lap_arenas_visit(NULL, NULL, take_if_mapped, source) != 0;
}

static const struct lap_core_mapping *file_at(const struct lap_core *core, uint64_t address)
{
    const struct lap_core_mapping *files = core->mappings.items;
    size_t at = LAP_PARTITION(i, core->mappings.count, files[i].end <= address);

    return at < core->mappings.count && files[at].start <= address ? &files[at] : NULL;
}

/* For a program that was not recording. */
static void identify(const struct lap_core *core, struct lap_identity *identity)
{
    const struct lap_core_mapping *executable = file_at(core, lap_core_auxv(core, AT_PHDR));
    /* The kernel puts these bytes just below the arguments and the environment. */
    uint64_t strings = lap_core_auxv(core, AT_RANDOM);
    const struct lap_core_segment *stack = lap_core_segment_at(core, strings);

    *identity = (struct lap_identity){.pid = core->pid};
    lap_identity_set_machine(identity);
    identity->arch = core->arch;
    identity->start.clock_ns = lap_clock_ns(CLOCK_MONOTONIC);
    LAP_FORMAT(identity->program, "%s", core->program);
    LAP_FORMAT(identity->executable, "%s", executable ? executable->path : "");
    if (stack)
        identity->environment = (struct lap_range){strings, stack->end - strings};
}

static int compare_starts(const void *a, const void *b)
{
    const struct lap_dump_mapping *first = a, *second = b;

    return (first->start > second->start) - (first->start < second->start);
}

/*
 * Every segment, and the files that have none: gdb leaves out code, as it can read that elsewhere.
 */
static size_t list_mappings(const struct lap_core *core, struct lap_dump_mapping *out)
{
    uint64_t vdso = lap_core_auxv(core, AT_SYSINFO_EHDR);
    size_t count = 0;

    LAP_VEC_FOR (segment, &core->segments) {
        const struct lap_core_mapping *file = file_at(core, segment->start);

        out[count++] = (struct lap_dump_mapping){
            .start = segment->start,
            .end = segment->end,
            .offset = file ? file->offset : 0,
            .path = file                     ? file->path
                    : segment->start == vdso ? "[vdso]"
                                             : "",
            .readable = segment->readable,
            .executable = segment->executable,
        };
    }
    LAP_VEC_FOR (file, &core->mappings)
        if (!lap_core_segment_at(core, file->start))
            out[count++] = (struct lap_dump_mapping){file->start, file->end, file->offset,
                                                     file->path,  true,      true};
    qsort(out, count, sizeof *out, compare_starts);
    return count;
}

static struct lap_dump_cause cause_of(const struct lap_core *core)
{
    /* gdb records the signal with which it stopped the process. */
    if (!core->signal || core->signal == SIGSTOP || !core->threads.count)
        return (struct lap_dump_cause){"snapshot", "a core of the running process", -1};
    return (struct lap_dump_cause){"signal",
                                   "recovered from a core",
                                   core->threads.items[0].tid,
                                   core->signal,
                                   core->code,
                                   core->sender,
                                   core->address};
}

static int write_core(struct core_source *source, uid_t owner,
                      const struct lap_dump_settings *settings, struct lap_dump_result *result,
                      struct lap_error *err)
{
    const struct lap_core *core = source->core;
    LAP_AUTO_FREE struct lap_dump_thread *threads =
        calloc(core->threads.count + 1, sizeof *threads);
    LAP_AUTO_FREE struct lap_dump_mapping *mappings =
        calloc(core->segments.count + core->mappings.count + 1, sizeof *mappings);
    struct lap_file_memory file = lap_file_memory(source->file ? source->file->fd : -1);
    struct lap_dump_cause cause = cause_of(core);

    if (!threads || !mappings)
        return lap_fail_memory(err);
    for (size_t i = 0; i < core->threads.count; i++) {
        const struct lap_core_thread *thread = &core->threads.items[i];

        threads[i] = (struct lap_dump_thread){.tid = thread->tid, .known = thread->known};
        memcpy(threads[i].registers, thread->registers, sizeof threads[i].registers);
        if (thread->tid == core->pid)
            LAP_FORMAT(threads[i].comm, "%s", core->program);
    }

    struct lap_dump_request request = {
        .arena_file = source->file ? &file.memory : NULL,
        .arena_address = source->arena_address,
        .identity = &source->identity,
        .memory = &source->memory,
        .causes = &cause,
        .cause_count = 1,
        .threads = threads,
        .thread_count = core->threads.count,
        .mappings = mappings,
        .mapping_count = list_mappings(core, mappings),
    };
    return lap_write_dump(&request, owner, settings, result, err);
}

#define SMALLEST_HUGE_PAGE (UINT64_C(2) << 20)

/* DPDK's packets are in shared huge pages, and the default coredump_filter leaves those out. */
static void check_huge_pages(const struct lap_core *core, const char *path,
                             struct lap_problems *problems)
{
    uint64_t absent = 0;

    LAP_VEC_FOR (mapping, &core->mappings) {
        const struct lap_core_segment *segment = lap_core_segment_at(core, mapping->start);

        if ((!segment || (!segment->size && segment->writable)) &&
            lap_globs_select(lap_text_of("*map_*,/memfd:seg_*,/anon_hugepage*"), mapping->path) &&
            (mapping->end - mapping->start) % SMALLEST_HUGE_PAGE == 0)
            absent += mapping->end - mapping->start;
    }
    if (absent)
        lap_problem(
            problems, LAP_WARNING, path, LAP_NO_OFFSET,
            "it lacks %" PRIu64 " MiB of shared huge pages, where DPDK has its packets; set "
            "bit 6 of coredump_filter: echo 0x73 > /proc/self/coredump_filter before the start",
            absent >> 20);
}

int lap_recover_core(const char *path, const struct lap_dump_settings *settings,
                     struct lap_arena_file **used, struct lap_dump_result *result,
                     struct lap_error *err)
{
    LAP_AUTO(lap_core_close) struct lap_core *core = NULL;
    int status = lap_core_open(path, settings->problems, &core, err);
    struct core_source source = {{read_core}, core};

    if (status < 0)
        return status;
    check_huge_pages(core, path, settings->problems);
    if (!find_arena_in_core(&source) && !find_arena_file(&source)) {
        lap_problem(settings->problems, LAP_WARNING, path, LAP_NO_OFFSET,
                    "no rings in this core or in an orphaned arena, so the dump has only stacks");
        identify(core, &source.identity);
    }
    *used = source.file;
    /* A core may have come from anywhere, whoever owns it now. */
    return write_core(&source, source.file ? source.file->status.st_uid : (uid_t)-1, settings,
                      result, err);
}
