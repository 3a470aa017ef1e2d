#include "analysis/pointers.h"

#include "analysis/packet.h"
#include "analysis/resolve.h"

enum {
    MAX_POINTERS = 256,
    LOWEST_POINTER = 4096,
    LARGEST_PACKET_BUFFER = 128 << 10,
    OVERRUN_SLACK = 64, /* A fault this near a buffer's end is taken for an overrun of it. */
};

static bool watch(struct lap_pointers *self, const struct lap_arch_info *arch,
                  const struct lap_report_thread *thread, const char *name, uint64_t address)
{
    address = lap_arch_untag(arch, address);

    struct lap_pointer pointer = {name, thread, {address, name ? 0 : OVERRUN_SLACK}};

    return address < LOWEST_POINTER || self->list.count == MAX_POINTERS ||
           LAP_VEC_PUSH(&self->list, pointer);
}

static bool watch_thread(struct lap_report_part *part, const struct lap_report_thread *thread)
{
    const struct lap_arch_info *arch = lap_arch_info(part->report->process->arch);
    const struct lap_cause *cause = thread->cause;
    uint64_t value;

    if (lap_cause_has_address(cause) && !watch(part->state, arch, thread, NULL, cause->address))
        return false;
    /* The registers of a thread that only asked for a dump, or ran late once, are no evidence. */
    if (!thread->state || cause->kind == LAP_CAUSE_SNAPSHOT || cause->kind == LAP_CAUSE_SLOW)
        return true;
    for (unsigned i = 0; i < arch->pc; i++)
        if (i != arch->sp && lap_thread_register(thread->state, i, &value) &&
            !watch(part->state, arch, thread, arch->registers[i].name, value))
            return false;
    return true;
}

static bool start(struct lap_report_part *part)
{
    if (!part->report->process)
        return true;
    LAP_VEC_FOR (cause, &part->report->process->causes) {
        const struct lap_report_thread *thread = lap_report_thread(part->report, cause->tid);

        if (thread && thread->cause == cause && !watch_thread(part, thread))
            return false;
    }
    return true;
}

/* A pointer to a function is no buffer, whatever length stands beside it. */
static void leave_out_code(const struct lap_report *report, int64_t time_ns, lap_extents *extents)
{
    LAP_VEC_FOR (extent, extents) {
        const struct lap_module *module =
            extent->reference ? NULL
                              : lap_process_module_at(report->process, extent->start, time_ns);
        const struct lap_binary *binary =
            module ? lap_resolve_module(report->options.symbols, report->process, module) : NULL;

        if (binary && lap_binary_is_code(binary, extent->start - module->bias))
            extent->start = extent->length = 0;
    }
}

static bool follow(struct lap_report_part *part, struct lap_pointer *pointer,
                   const struct lap_event *event)
{
    const lap_extents *extents = &((struct lap_pointers *)part->state)->extents;
    uint64_t known_length = pointer->cover.length;
    const struct lap_extent *extent = lap_cover_match(&pointer->cover, extents);

    if (!extent)
        return true;
    if (lap_packet_frame_of(extents, extent)) {
        /* Events about all of the pool say nothing of this packet. */
        if (!pointer->pointee && known_length > LARGEST_PACKET_BUFFER) {
            lap_recent_free(&pointer->events);
            pointer->events = (struct lap_recent){0};
        }
        pointer->pointee = !extent->frame                            ? LAP_POINTS_INTO_FRAME
                           : extent->start == pointer->cover.address ? LAP_POINTS_TO_MBUF
                                                                     : LAP_POINTS_INTO_MBUF;
    } else if (pointer->cover.length != known_length) {
        pointer->pointee = LAP_POINTS_TO_BUFFER;
    }
    return lap_recent_add(&pointer->events, event, LAP_MAX(part->report->options.events, 1));
}

static bool see(struct lap_report_part *part, struct lap_report_thread *thread,
                const struct lap_event *event)
{
    struct lap_pointers *self = part->state;

    (void)thread;
    /* Nearly every register points into some block of the heap; heap.c knows which ones matter. */
    bool is_heap = event->class->recorded >= LAP_RECORDED_ALLOCATION &&
                   event->class->recorded <= LAP_RECORDED_RESIZE;
    if (!lap_extents_of(event, &self->extents))
        return false;
    if (!self->extents.count)
        return true;
    LAP_VEC_FOR (extent, &self->extents)
        if (extent->reference && extent->reference->state < LAP_COUNT(self->references))
            self->references[extent->reference->state]++;
    if (self->list.count)
        leave_out_code(part->report, event->time_ns, &self->extents);
    LAP_VEC_FOR (pointer, &self->list)
        if (!(is_heap && pointer->name) && !follow(part, pointer, event))
            return false;
    return true;
}

static bool add_memory(struct lap_report_part *part, struct lap_pointer *pointer)
{
    struct lap_pointers *self = part->state;
    struct lap_report *report = part->report;

    for (size_t i = lap_recent_count(&pointer->events); i-- > 0;) {
        const struct lap_event *event = lap_recent_at(&pointer->events, i);
        struct lap_cover cover = {pointer->cover.address, pointer->cover.slack};

        if (!lap_extents_of(event, &self->extents))
            return false;

        const struct lap_extent *extent = lap_cover_match(&cover, &self->extents);
        if (extent && pointer->pointee)
            extent = lap_packet_frame_of(&self->extents, extent);
        if (extent && extent->reference) {
            pointer->memory = (struct lap_referenced){event, extent->field, extent->reference};
            return lap_typed_decode(&report->types, event, extent->reference, report->options.full,
                                    &report->pool, &pointer->memory.typed);
        }
    }
    return true;
}

/* Of two registers, the one that points to a packet, or else into the smaller buffer. */
static bool tells_more(const struct lap_pointer *a, const struct lap_pointer *b)
{
    if (!a->name || !b->name || a->thread != b->thread)
        return false;
    if (a->pointee != b->pointee)
        return a->pointee > b->pointee;
    if (a->pointee)
        return a->memory.event->time_ns > b->memory.event->time_ns;
    return b->cover.length > LARGEST_PACKET_BUFFER && a->cover.length < b->cover.length;
}

static void rank(struct lap_pointer *list, size_t count)
{
    for (size_t i = 1; i < count; i++) {
        struct lap_pointer moved = list[i];
        size_t place = i;

        for (; place && tells_more(&moved, &list[place - 1]); place--)
            list[place] = list[place - 1];
        list[place] = moved;
    }
}

static bool finish(struct lap_report_part *part)
{
    struct lap_pointers *self = part->state;
    size_t kept = 0;

    LAP_VEC_FOR (pointer, &self->list)
        if (pointer->events.total)
            self->list.items[kept++] = *pointer;
    self->list.count = kept;
    LAP_VEC_FOR (pointer, &self->list) {
        if (!add_memory(part, pointer))
            return false;
        if (!pointer->memory.reference)
            pointer->pointee = LAP_POINTS_TO_BUFFER;
    }
    rank(self->list.items, self->list.count);
    return true;
}

static void free_pointers(struct lap_report_part *part)
{
    struct lap_pointers *self = part->state;

    LAP_VEC_FOR (pointer, &self->list)
        lap_recent_free(&pointer->events);
    LAP_VEC_FREE(&self->list);
    LAP_VEC_FREE(&self->extents);
}

const struct lap_analysis lap_pointers_analysis = {
    .size = sizeof(struct lap_pointers),
    .roles = LAP_ROLES(PROGRAM),
    .start = start,
    .see = see,
    .finish = finish,
    .free = free_pointers,
};
