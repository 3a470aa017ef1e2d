#include "supervise/recover.h"

#include "arena/clock.h"
#include "base/macros.h"
#include "base/search.h"
#include "os/line.h"
#include "symbols/core.h"

#include <elf.h>
#include <signal.h>

int lap_recover_arena(const struct lap_arena_file *file, int signal_number,
                      const struct lap_dump_settings *settings, struct lap_dump_result *result,
                      struct lap_error *err)
{
    struct lap_file_memory bytes = lap_file_memory(file->fd);
    struct lap_dump_request request = {
        .arena_file = &bytes.memory,
        .identity = file->whole ? &file->identity : NULL,
        .causes = &(struct lap_dump_cause){"killed", "", -1, signal_number},
        .cause_count = 1,
    };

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

int lap_recover_core(const char *path, const struct lap_dump_settings *settings,
                     struct lap_arena_file **used, struct lap_dump_result *result,
                     struct lap_error *err)
{
    LAP_AUTO(lap_core_close) struct lap_core *core = NULL;
    int status = lap_core_open(path, settings->problems, &core, err);
    struct core_source source = {{read_core}, core};

    if (status < 0)
        return status;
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
