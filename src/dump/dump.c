/* Runs the steps that state.h lists. */
#include "arena/check.h"
#include "arena/clock.h"
#include "arena/folders.h"
#include "dump/folder.h"
#include "dump/junction.h"
#include "dump/walk.h"
#include "format/files.h"
#include "os/line.h"

#include <errno.h>
#include <unistd.h>

/* Disk space that is held back to say at the end what was written, and what did not fit. */
enum {
    TAIL_ROOM = 8 << 10,
    TAIL_ROOM_PER_ITEM = 512,
};

void lap_dump_lose(struct lap_dump *dump, int32_t tid, const char *what, uint64_t count,
                   const char *reason)
{
    struct lap_own_lost *loss = count ? LAP_LIST_ADD(&dump->scratch, &dump->losses) : NULL;

    if (loss)
        *loss = (struct lap_own_lost){tid, what, count, reason};
}

uint64_t lap_dump_time_left(const struct lap_dump *dump)
{
    uint64_t deadline_ns = dump->request->deadline_ns;
    uint64_t now_ns = deadline_ns ? lap_clock_ns(CLOCK_MONOTONIC) : 0;

    return deadline_ns ? deadline_ns - LAP_MIN(now_ns, deadline_ns) : UINT64_MAX;
}

static uint64_t arena_start(const struct lap_dump *dump)
{
    return dump->request->arena_file ? 0 : dump->request->arena_address;
}

/* Returns the copy, and sets *count to the number of its items. */
static const void *copy_table(struct lap_dump *dump, enum lap_table table, size_t item_size,
                              size_t *count)
{
    const void *copy = lap_arena_copy_table(&dump->source, table, &dump->scratch, &dump->tables);

    *count = dump->tables.of[table].copy_size / item_size;
    return copy;
}

/* The schemas come after the records, so that we have that of each. */
static void copy_arena(struct lap_dump *dump)
{
    const struct lap_dump_request *request = dump->request;
    const struct lap_identity *identity = &dump->arena->identity;

    dump->source = (struct lap_arena_source){request->arena_file, request->memory,
                                             request->arena_address, identity->version};
    dump->rings = copy_table(dump, LAP_TABLE_RINGS, sizeof *dump->rings, &dump->ring_count);
    lap_history_copy_rings(dump);
    dump->notes = copy_table(dump, LAP_TABLE_NOTES, 1, &dump->notes_size);
    lap_arena_copy_head(&dump->source, dump->arena);
    lap_arena_copy_table(&dump->source, LAP_TABLE_INDEX, &dump->scratch, &dump->tables);
    lap_arena_copy_table(&dump->source, LAP_TABLE_SCHEMAS, &dump->scratch, &dump->tables);
    dump->modules = copy_table(dump, LAP_TABLE_MODULES, sizeof *dump->modules, &dump->module_count);
    lap_arena_copy_table(&dump->source, LAP_TABLE_ANNEX, &dump->scratch, &dump->tables);
}

static int load_identity(struct lap_dump *dump, struct lap_memory *source)
{
    struct lap_identity *identity = &dump->arena->identity, *here = &dump->arena->spare_identity;
    int status = source ? lap_dump_read_identity(source, arena_start(dump), identity) : -EINVAL;

    if (status == -EPROTO)
        return status;
    lap_identity_set_machine(here);
    if (status < 0) {
        *identity = dump->request->identity ? *dump->request->identity : *here;
        identity->ref_budget = identity->ref_budget ? identity->ref_budget : LAP_DEFAULT_REF_BUDGET;
        identity->quota = identity->quota ? identity->quota : LAP_DEFAULT_QUOTA;
        if (source && !identity->ns_per_tick)
            identity->ns_per_tick = lap_counter_calibrate();
        identity->address = identity->address ? identity->address : arena_start(dump);
        dump->result->damaged = source != NULL;
        lap_dump_lose(dump, -1, "headers", source != NULL, "the arena's header is damaged");
    }
    dump->same_boot = identity->arch == here->arch && !strcmp(identity->boot_id, here->boot_id);
    /* The wall clock may have been set since the process started. */
    if (dump->same_boot)
        identity->wall_offset_ns = here->wall_offset_ns;
    identity->wall_offset_ns = LAP_MIN(identity->wall_offset_ns, (int64_t)LAP_LATEST_TIME_NS - 1);
    return 0;
}

static void add_counted_losses(struct lap_dump *dump)
{
    static const char *const meanings[][2] = {
        [LAP_LOST_NO_RING] = {"events", "their thread could not get a ring"},
        [LAP_LOST_NO_SCHEMA] = {"events", "the arena has no room for more call sites"},
        [LAP_LOST_EXTRAS] = {"extras", "their event was not the thread's last"},
        [LAP_LOST_NOTES] = {"notes", "no room: they were recorded as ordinary events"},
        [LAP_LOST_PACKETS] = {"packets", "there was no memory for their ring"},
        [LAP_LOST_MODULES] = {"modules", "the arena has no room for more"},
        [LAP_LOST_TRIGGERS] = {"dumps", "a late span came too soon after the last dump"},
        [LAP_LOST_SPANS] = {"timings", "too many spans were open at once for --slow"},
    };

    for (size_t i = 0; i < LAP_COUNT(meanings); i++)
        lap_dump_lose(dump, -1, meanings[i][0], dump->arena->losses[i], meanings[i][1]);
}

static bool has_copied_all(const struct lap_dump *dump)
{
    /* Packets are copied newest first. */
    for (size_t i = 0; i < dump->histories.count; i++)
        if (dump->histories.items[i].chunks.count &&
            !dump->histories.items[i].chunks.items[0].records)
            return false;
    return true;
}

static int load(struct lap_dump *dump)
{
    const struct lap_dump_request *request = dump->request;
    struct lap_memory *source = request->arena_file      ? request->arena_file
                                : request->arena_address ? request->memory
                                                         : NULL;

    dump->packet = lap_scratch_alloc(&dump->scratch, LAP_LARGEST_PACKET);
    dump->arena = lap_scratch_alloc_sparse(&dump->scratch, sizeof *dump->arena);
    dump->region = lap_scratch_alloc(&dump->scratch, LAP_LARGEST_STACK);
    if (!dump->packet || !dump->arena)
        return -ENOMEM;

    int status = load_identity(dump, source);
    if (status < 0)
        return status;
    if (source) {
        copy_arena(dump);
        if (!request->progress)
            lap_history_add_rare(dump);
        lap_history_add_notes(dump);
        lap_history_name_threads(dump);
        if (request->on_copied && has_copied_all(dump))
            request->on_copied(request->context);
    }
    if (source && !request->progress)
        add_counted_losses(dump);
    dump->withhold_memory = (request->undumpable || dump->arena->undumpable == 1) &&
                            !(dump->arena->identity.flags & LAP_MEMORY_ALWAYS);
    lap_dump_lose(dump, -1, "stacks", dump->withhold_memory ? request->thread_count : 0,
                  "the process is not dumpable");
    dump->tag_bits = lap_arch_info(dump->arena->identity.arch)->tag_bits;
    dump->durable = !request->no_sync && !(dump->arena->identity.flags & LAP_NO_SYNC);
    dump->ref_budget = request->ref_budget ? request->ref_budget : dump->arena->identity.ref_budget;
    dump->ref_budget = LAP_MIN(dump->ref_budget, LAP_MAX_REF_BUDGET);
    for (size_t i = 0; i < request->mapping_count; i++)
        dump->has_devices |= lap_mapping_is_device(&request->mappings[i]);
    return lap_secrets_gather(dump) ? 0 : -ENOMEM;
}

static uint64_t last_event_time(const struct lap_dump *dump)
{
    uint64_t latest_ns = 0;
    struct lap_step step;

    for (size_t i = 0; i < dump->histories.count; i++) {
        const struct lap_history *history = &dump->histories.items[i];
        size_t end = history->chunks.count;
        /* The chunks of a ring are in order of time; those of the notes need not be. */
        struct lap_walk walk = lap_walk_over(dump, history, history->source ? end - 1 : 0, end);

        while (lap_walk_next(&walk, &step))
            ;
        latest_ns = LAP_MAX(latest_ns, walk.earliest_ns);
    }
    return latest_ns;
}

static void settle_time(struct lap_dump *dump)
{
    const struct lap_dump_request *request = dump->request;
    bool alive = dump->same_boot && (request->memory || request->memory_denied);
    uint64_t time_ns = request->time_ns;

    if (!time_ns && alive && request->running)
        time_ns = lap_clock_ns(CLOCK_MONOTONIC);
    if (!time_ns || !request->time_is_exact) {
        uint64_t last_ns = last_event_time(dump);

        time_ns = LAP_MAX(time_ns, last_ns);
    }
    time_ns = LAP_MAX(time_ns, dump->arena->identity.start.clock_ns);
    dump->time_ns = LAP_MIN(time_ns, LAP_LATEST_TIME_NS);
}

static void hold_back_room(const struct lap_dump *dump, struct lap_stream *stream, int folder)
{
    size_t size = TAIL_ROOM + TAIL_ROOM_PER_ITEM * (dump->histories.count + dump->losses.count);

    lap_stream_open(stream, folder, LAP_RESERVE_FILE, 0, 0);
    while (lap_stream_position(stream) < size)
        lap_stream_uint(stream, 0, sizeof(uint64_t));
    lap_stream_close(stream, false);
}

/* Counts the loss if the part of `process` that was just written did not all fit. */
static void end_part(struct lap_dump *dump, struct lap_stream *process, const char *what)
{
    int error = lap_stream_recover(process);

    lap_dump_lose(dump, -1, what, error != 0, lap_strerror(error));
    dump->result->incomplete = error ? error : dump->result->incomplete;
}

static void write_rest(struct lap_dump *dump, struct lap_stream *process, struct lap_stream *stream,
                       int folder)
{
    hold_back_room(dump, stream, folder);
    lap_process_write_threads(dump, process);
    end_part(dump, process, "stacks");

    lap_references_list(dump);
    lap_references_allot(dump);
    lap_rounds_first(dump, stream, folder);
    lap_regions_write_contents(dump, process);
    if (!dump->request->progress)
        lap_regions_write_globals(dump, process);
    end_part(dump, process, "globals");
    while (lap_rounds_next(dump, stream, folder))
        ;
    lap_rounds_finish(dump);
    if ((dump->arena->identity.flags & LAP_IS_DRAINED) && !dump->request->progress) {
        int error = lap_junction_write(dump, stream, folder);

        lap_dump_lose(dump, -1, "long history", error != 0, lap_strerror(error));
    }

    lap_dump_lose(dump, -1, "parts", dump->scratch.exhausted, "the dump writer ran out of memory");
    unlinkat(folder, LAP_RESERVE_FILE, 0);
    lap_rounds_write_beginnings(dump, process);
    lap_process_write_losses(dump, process);
    end_part(dump, process, "losses");
    lap_stream_open(stream, folder, LAP_METADATA_FILE, 0, 0);
    lap_metadata_list_streams(dump, stream);
    lap_stream_recover(stream);
    lap_stream_close(stream, dump->durable);
}

/* Returns 0 if there is a dump: at least the metadata, and the cause. */
static int write_files(struct lap_dump *dump, unsigned char *buffers, int folder)
{
    struct lap_stream stream = {.buffer = buffers},
                      process = {.buffer = buffers + LAP_STREAM_BUFFER};

    lap_stream_open(&stream, folder, LAP_METADATA_FILE, 0, 0);
    lap_metadata_write(dump, &stream);

    int error = lap_stream_close(&stream, dump->durable);
    if (error)
        return -error;
    lap_stream_open(&process, folder, LAP_PROCESS_FILE, 0, dump->arena->identity.pid);
    lap_process_write_head(dump, &process);
    end_part(dump, &process, "modules");
    if (process.whole)
        write_rest(dump, &process, &stream, folder);
    lap_stream_close(&process, dump->durable);
    return process.whole ? 0 : -dump->result->incomplete;
}

static int publish(struct lap_dump *dump, unsigned char *buffers)
{
    const struct lap_dump_request *request = dump->request;
    const struct lap_identity *identity = &dump->arena->identity;
    const char *parent = request->folder ? request->folder : identity->dump_dir;
    struct lap_dump_folder folder;

    LAP_FORMAT(dump->result->path, "%s", parent);

    int status = lap_dump_folder_make(&folder, request->folder_fd, parent);
    if (status == 0)
        status = write_files(dump, buffers, folder.fd);
    if (status == 0)
        status = lap_dump_folder_publish(&folder, identity, dump->time_ns, dump->durable);
    if (status == 0) {
        LAP_FORMAT(dump->result->path, "%s%s%s", parent,
                   parent[strlen(parent) - 1] == '/' ? "" : "/", folder.name);
        lap_dump_enforce_quota(folder.parent, request->quota ? request->quota : identity->quota,
                               folder.name);
    }
    lap_dump_folder_close(&folder);
    return status;
}

int lap_dump_write(const struct lap_dump_request *request, struct lap_dump_result *result)
{
    struct lap_dump dump = {
        .request = request, .result = result, .scratch.reserve = request->reserve};
    /* First, while memory can still be had: without these nothing can be written. */
    unsigned char *buffers = lap_scratch_alloc(&dump.scratch, 2 * LAP_STREAM_BUFFER);

    memset(result, 0, sizeof *result);

    int status = buffers ? load(&dump) : -ENOMEM;
    if (status == 0) {
        lap_timebase_fit(&dump, NULL, 0);
        if (!request->progress)
            lap_history_add_dpdk(&dump);
        lap_classes_load(&dump);
        settle_time(&dump);
        status = publish(&dump, buffers);
    }
    lap_scratch_free(&dump.scratch);
    return status;
}
