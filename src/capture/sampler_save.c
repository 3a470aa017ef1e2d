/* From perf's samples to a dump's. No kernel address and no byte of a stack gets into the file. */
#include "base/search.h"
#include "capture/sampler.h"
#include "kernel/samples.h"
#include "symbols/unwind.h"

#include <fcntl.h>
#include <stdio.h>

enum {
    MAX_FRAMES = 32,

    /* perf and ftrace each read the clock for themselves, and an interrupt may come between. */
    MATCH_NS = 2000000,
};

struct raw_sample {
    int64_t time;
    uint64_t ip;
    uint32_t purpose;
    int32_t pid, tid, cpu;
    struct lap_cursor stacks; /* Empty for the plain events of faults. */
};

/* One of ftrace's records that may have a stack. */
struct target {
    uint64_t key;
    int64_t time;
    const struct raw_sample *best;
};

struct saving {
    struct lap_sampler *sampler;
    const struct lap_sampler_request *request;
    struct lap_out *out;
    void *unwinder; /* Its state; may be NULL. */
    LAP_VEC(struct raw_sample) samples;
    LAP_VEC(struct target) targets;
    struct lap_map tracepoints;
    struct lap_map faults, fault_stacks; /* The latest of each thread. */
};

static void end_saving(struct saving *self)
{
    if (self->unwinder)
        self->request->unwinder->close(self->unwinder);
    LAP_VEC_FREE(&self->samples);
    LAP_VEC_FREE(&self->targets);
    lap_map_free(&self->tracepoints);
    lap_map_free(&self->faults);
    lap_map_free(&self->fault_stacks);
}

static bool read_ring(struct saving *self, const struct lap_sampler_ring *ring)
{
    struct lap_cursor records = lap_cursor_over(ring->held.items, ring->held.count);
    bool missed = ring->wrapped;

    for (struct lap_perf_ring_record record; lap_perf_ring_next(&records, &record);) {
        struct lap_cursor body = lap_cursor_over(record.bytes, record.header.size);
        struct raw_sample sample = {.cpu = ring->cpu};

        if (record.header.type != PERF_RECORD_SAMPLE)
            continue;
        lap_cursor_skip(&body, sizeof record.header);
        sample.purpose = (uintptr_t)lap_map_get(&self->sampler->purposes, lap_cursor_u64(&body));
        sample.ip = lap_cursor_u64(&body);
        sample.pid = (int32_t)lap_cursor_u32(&body);
        sample.tid = (int32_t)lap_cursor_u32(&body);
        sample.time = (int64_t)lap_cursor_u64(&body);
        sample.stacks = lap_cursor_slice(&body, lap_cursor_left(&body));
        if (missed && !sample.stacks.size)
            lap_sample_write(self->out,
                             &(struct lap_sample_record){LAP_SAMPLE_FAULTS_MISSED, sample.time,
                                                         LAP_UNKNOWN, LAP_UNKNOWN, LAP_UNKNOWN});
        missed = false;
        if (sample.purpose >= LAP_SAMPLED_FAULT && sample.pid != self->request->pid)
            continue;
        if (!LAP_VEC_PUSH(&self->samples, sample) ||
            (sample.purpose < LAP_SAMPLED_FAULT &&
             !lap_map_put(&self->tracepoints, sample.purpose, self)))
            return false;
    }
    return true;
}

static int compare_samples(const void *left, const void *right)
{
    const struct raw_sample *a = left, *b = right;

    if (a->time != b->time)
        return a->time < b->time ? -1 : 1;
    return (a->purpose > b->purpose) - (a->purpose < b->purpose);
}

static uint64_t key_of(int32_t cpu, uint32_t id, int32_t tid)
{
    return (uint64_t)cpu << 48 | (uint64_t)id << 32 | (uint32_t)tid;
}

static int compare_targets(const void *left, const void *right)
{
    const struct target *a = left, *b = right;

    if (a->key != b->key)
        return a->key < b->key ? -1 : 1;
    return (a->time > b->time) - (a->time < b->time);
}

static bool list_targets(struct saving *self)
{
    const struct lap_instance *instance = self->request->instance;
    size_t size = instance->page_size;
    LAP_AUTO_FREE struct lap_ftrace_record *records =
        calloc(lap_page_capacity(size), sizeof *records);
    bool listed = records != NULL;

    for (size_t cpu = 0; cpu < instance->cpus.count; cpu++) {
        const struct lap_dat_pages *pages = &self->request->pages[cpu];

        for (size_t at = 0; listed && at < pages->bytes.count; at += size) {
            size_t count =
                lap_page_parse(&instance->layout, pages->bytes.items + at, size, records).count;

            for (const struct lap_ftrace_record *record = records; listed && count--; record++) {
                uint16_t id = lap_record_id(record, false);
                struct target target = {key_of(pages->cpu, id, lap_record_tid(record, false)),
                                        record->time};

                listed =
                    !lap_map_get(&self->tracepoints, id) || LAP_VEC_PUSH(&self->targets, target);
            }
        }
    }
    LAP_VEC_SORT(&self->targets, compare_targets);
    return listed;
}

static int64_t distance(const struct target *target, const struct raw_sample *sample)
{
    return target->key == key_of(sample->cpu, sample->purpose, sample->tid)
               ? llabs(target->time - sample->time)
               : INT64_MAX;
}

/* A sample goes to the nearest record of its kind, thread and CPU, unless that has a nearer one. */
static void match(struct saving *self, const struct raw_sample *sample)
{
    struct target wanted = {key_of(sample->cpu, sample->purpose, sample->tid), sample->time};
    struct target *targets = self->targets.items;
    size_t count = self->targets.count;
    size_t place = LAP_PARTITION(i, count, compare_targets(&targets[i], &wanted) < 0);

    if (place && (place == count ||
                  distance(&targets[place - 1], sample) < distance(&targets[place], sample)))
        place--;
    if (place < count &&
        distance(&targets[place], sample) <
            (targets[place].best ? distance(&targets[place], targets[place].best) : MATCH_NS))
        targets[place].best = sample;
}

static struct lap_text kernel_function(struct lap_sampler *sampler, uint64_t address)
{
    if (!sampler->has_symbols)
        lap_read_pseudo_file(AT_FDCWD, "/proc/kallsyms", &sampler->pool, &sampler->symbols.unread);
    sampler->has_symbols = true;

    struct lap_text name = lap_names_find(&sampler->symbols, address - 1);
    return name.size ? lap_text_split(&name, ".") : name; /* Without .isra.0 and the like. */
}

struct kernel_names {
    char syscall[64], wchan[64];
};

static void name_kernel_stack(struct saving *self, const struct raw_sample *raw,
                              struct kernel_names *names, struct lap_sample *out)
{
    struct lap_cursor stacks = raw->stacks;
    bool is_sleep = raw->purpose == self->sampler->switch_id;

    for (uint64_t left = lap_cursor_u64(&stacks); left && !stacks.overrun; left--) {
        struct lap_text text = kernel_function(self->sampler, lap_cursor_u64(&stacks));
        char name[sizeof names->wchan] = "";

        if (!text.size)
            continue;
        memcpy(name, text.start, LAP_MIN(text.size, sizeof name - 1));
        if (lap_glob_match(lap_text_of("__*_sys_*"), name)) {
            snprintf(names->syscall, sizeof names->syscall, "%s",
                     strstr(name, "_sys_") + strlen("_sys_"));
            out->syscall = names->syscall;
        }
        if (!is_sleep)
            continue;
        out->in_io |= lap_glob_match(lap_text_of("io_schedule*"), name);
        out->in_fault |= strcmp(name, "handle_mm_fault") == 0;
        if (!out->wchan && !lap_globs_select(lap_text_of("*schedule*,perf_*,*trace*"), name))
            out->wchan = memcpy(names->wchan, name, sizeof name);
    }
}

/* A stack that the kernel could not copy, since it was paged out, still gives its first frame. */
static size_t unwind(const struct saving *self, const struct raw_sample *raw, uint64_t *frames)
{
    const struct lap_arch_info *arch = LAP_NATIVE;
    struct lap_cursor stacks = raw->stacks;
    struct lap_registers registers = {0};
    uint64_t values[64] = {0};

    lap_cursor_skip(&stacks, lap_cursor_u64(&stacks) * sizeof(uint64_t));
    if (raw->pid != self->request->pid || lap_cursor_u64(&stacks) != PERF_SAMPLE_REGS_ABI_64)
        return 0;
    for (unsigned bit = 0; bit < LAP_COUNT(values); bit++)
        if (self->sampler->register_bits >> bit & 1)
            values[bit] = lap_cursor_u64(&stacks);
    for (unsigned i = 0; i < arch->register_count; i++) {
        registers.values[i] = values[arch->registers[i].perf];
        registers.known |= (uint64_t)lap_sampler_takes_register(i) << i;
    }

    uint64_t room = lap_cursor_u64(&stacks);
    const uint8_t *stack = lap_cursor_take(&stacks, room);
    uint64_t filled = room ? lap_cursor_u64(&stacks) : 0;
    if (stacks.overrun || !self->unwinder)
        return 0;
    return self->request->unwinder->unwind(self->unwinder, &registers, stack, LAP_MIN(room, filled),
                                           frames, MAX_FRAMES);
}

static void write_stack(struct saving *self, const struct target *target)
{
    const struct raw_sample *raw = target->best;
    struct kernel_names names;
    uint64_t frames[MAX_FRAMES];
    struct lap_sample_record record = {
        LAP_SAMPLE_STACK, target->time,
        raw->pid,         raw->tid,
        raw->cpu,         {.frames = frames, .frame_count = unwind(self, raw, frames)}};

    name_kernel_stack(self, raw, &names, &record.sample);
    lap_sample_write(self->out, &record);
}

static void write_fault(struct saving *self, const struct raw_sample *end)
{
    const struct raw_sample *begin = lap_map_remove(&self->faults, (uint32_t)end->tid);
    const struct raw_sample *stack = lap_map_remove(&self->fault_stacks, (uint32_t)end->tid);
    uint64_t frames[MAX_FRAMES];

    if (!begin || begin->ip != end->ip)
        return;

    struct lap_sample_record record = {
        end->purpose == LAP_SAMPLED_MAJOR_END ? LAP_SAMPLE_MAJOR_FAULT : LAP_SAMPLE_MINOR_FAULT,
        begin->time,
        end->pid,
        end->tid,
        LAP_UNKNOWN,
        {end->time, (uint64_t)(end->time - begin->time), .frames = frames},
    };
    if (stack && stack->ip == end->ip)
        record.sample.frame_count = unwind(self, stack, frames);
    if (!record.sample.frame_count)
        frames[record.sample.frame_count++] = end->ip + 1;
    lap_sample_write(self->out, &record);
}

static bool see(struct saving *self, const struct raw_sample *sample)
{
    if (sample->purpose == LAP_SAMPLED_FAULT)
        return lap_map_put(&self->faults, (uint32_t)sample->tid, (void *)sample);
    if (sample->purpose == LAP_SAMPLED_FAULT_STACK)
        return lap_map_put(&self->fault_stacks, (uint32_t)sample->tid, (void *)sample);
    if (sample->purpose < LAP_SAMPLED_FAULT)
        match(self, sample);
    else
        write_fault(self, sample);
    return true;
}

bool lap_sampler_save(struct lap_sampler *sampler, const struct lap_sampler_request *request,
                      struct lap_out *out)
{
    LAP_SCOPED(end_saving) struct saving self = {sampler, request, out};

    LAP_VEC_FOR (ring, &sampler->rings)
        if (!read_ring(&self, ring))
            return false;
    if (!self.samples.count)
        return true;
    if (!list_targets(&self))
        return false;
    if (request->unwinder)
        self.unwinder = request->unwinder->open(request->dump);
    LAP_VEC_SORT(&self.samples, compare_samples);
    LAP_VEC_FOR (sample, &self.samples)
        if (!see(&self, sample))
            return false;
    LAP_VEC_FOR (target, &self.targets)
        if (target->best)
            write_stack(&self, target);
    return true;
}
