#include "analysis/heap.h"

#include "timeline/recorded.h"

#include <signal.h>

/* Of glibc's allocator. */
enum {
    LINK_SHIFT = 12, /* A free block's first word is the next one's address ^ its own >> 12. */
    SIZE_STEP = 16,
    SIZE_CLASSES = 65,
    LARGEST_OFFSET = 4096,
};

static const struct lap_diagnosis use_after_free = {"use_after_free",
                                                    "use of memory that had been freed"};
static const struct lap_diagnosis double_free = {"double_free", "memory was freed twice"};

struct heap {
    struct lap_heap_finding found;
    struct lap_map blocks;         /* The latest at each address. */
    struct lap_map stacks;         /* By a hash of their frames. */
    struct lap_heap_finding twice; /* The first block that was freed twice. */
    int64_t whole_since_ns;        /* No event of any thread is missing from then on. */
};

struct heap_thread {
    /* If its last call released a block: that block as it was before, and the call. */
    struct lap_heap_block released;
    struct lap_heap_call release;
    uint64_t last_freed[SIZE_CLASSES];
};

static bool keep_stack(struct lap_report_part *part, const struct lap_event *event,
                       struct lap_heap_call *call)
{
    const struct lap_field *field = lap_fields_find(event->extra, "backtrace");
    struct heap *heap = part->state;

    if (!field || field->class->type != LAP_TYPE_BACKTRACE || !field->count)
        return true;

    size_t size = field->count * sizeof *field->frames;
    uint64_t key = lap_hash(field->frames, size, 0);
    if ((call->stack = lap_map_get(&heap->stacks, key)))
        return true;

    struct lap_heap_stack *stack = lap_pool_alloc(&part->report->pool, 1, sizeof *stack + size);
    if (!stack)
        return false;
    stack->depth = field->count;
    memcpy(stack->frames, field->frames, size);
    call->stack = stack;
    return lap_map_put(&heap->stacks, key, stack);
}

static struct lap_heap_block *block_for(struct lap_report_part *part, uint64_t address)
{
    struct heap *heap = part->state;
    struct lap_heap_block *block = lap_map_get(&heap->blocks, address);

    if (block)
        return block;
    block = LAP_POOL_NEW(&part->report->pool, struct lap_heap_block, 1);
    if (!block || !lap_map_put(&heap->blocks, address, block))
        return NULL;
    block->address = address;
    return block;
}

static struct lap_heap_finding freed_twice(const struct heap_thread *thread,
                                           enum lap_heap_evidence evidence)
{
    return (struct lap_heap_finding){evidence, NULL, thread->released, thread->release,
                                     thread->released.address};
}

static void release(struct heap *heap, struct heap_thread *thread, struct lap_heap_block *block,
                    struct lap_heap_call call)
{
    size_t size_class = block->size < SIZE_CLASSES * SIZE_STEP
                            ? (LAP_MAX(block->size, SIZE_STEP + 1) + 7) / SIZE_STEP - 1
                            : SIZE_CLASSES;

    thread->released = *block;
    thread->release = call;
    if (block->freed.class) {
        /* Without its allocation, it may be that allocations are not recorded at all. */
        if (!heap->twice.evidence && block->allocated.class &&
            block->freed.time_ns >= heap->whole_since_ns)
            heap->twice = freed_twice(thread, LAP_HEAP_FREED_TWICE);
        return;
    }
    block->freed = call;
    if (block->allocated.class && size_class < SIZE_CLASSES) {
        const struct lap_heap_block *last =
            lap_map_get(&heap->blocks, thread->last_freed[size_class]);

        /* Blocks are taken from the front of the list, and their links stay in our copies. */
        for (size_t i = 0; last && !last->freed.class && i < SIZE_STEP; i++)
            last = lap_map_get(&heap->blocks, last->freed_before);
        block->freed_before = last && last->freed.class && last != block ? last->address : 0;
        thread->last_freed[size_class] = block->address;
    }
}

static bool see(struct lap_report_part *part, struct lap_report_thread *reported,
                const struct lap_event *event)
{
    enum lap_recorded what = event->class->recorded;
    struct heap *heap = part->state;

    if (lap_report_is_over(part->report, event))
        return true;
    if (lap_event_is(event, LAP_ROLES(LOSS)) && event->class->trace == part->report->trace &&
        event->time_ns < part->report->process->dump_ns)
        heap->whole_since_ns = LAP_MAX(heap->whole_since_ns, lap_loss_end_ns(event));
    if (!reported || what < LAP_RECORDED_ALLOCATION || what > LAP_RECORDED_RESIZE)
        return true;

    struct heap_thread *thread = lap_part_thread(part, reported);
    struct lap_heap_call call = {event->class, event->tid, event->time_ns,
                                 lap_recorded_caller(event)};
    uint64_t address = lap_recorded_uint(event, "address"), size = lap_recorded_uint(event, "size");
    bool failed_to_resize = !address && size && thread->release.class &&
                            thread->release.class->recorded == LAP_RECORDED_RESIZE;
    struct lap_heap_block *block =
        block_for(part, failed_to_resize ? thread->released.address : address);

    if (!block || !keep_stack(part, event, &call))
        return false;
    thread->release.class = NULL;
    if (failed_to_resize)
        *block = thread->released;
    else if (address && what == LAP_RECORDED_ALLOCATION)
        *block = (struct lap_heap_block){address, size, call, .freed_before = block->freed_before};
    else if (address)
        release(heap, thread, block, call);
    return true;
}

static int64_t last_change(const struct lap_heap_block *block)
{
    return block->freed.class ? block->freed.time_ns : block->allocated.time_ns;
}

/* The block that last held an address, if that has been freed. `base` may be its start. */
static const struct lap_heap_block *freed_block_at(const struct heap *heap, uint64_t address,
                                                   uint64_t base)
{
    const struct lap_heap_block *latest = NULL;

    LAP_MAP_FOR (slot, &heap->blocks) {
        const struct lap_heap_block *block = slot->value;
        uint64_t offset = address - block->address;
        bool holds =
            block->allocated.class ? offset < block->size
                                   : !offset || (block->address == base && offset < LARGEST_OFFSET);

        if (holds && block->address && (!latest || last_change(block) > last_change(latest)))
            latest = block;
    }
    return latest && latest->freed.class ? latest : NULL;
}

static bool is_link(const struct lap_heap_block *block, uint64_t word)
{
    return word == (block->freed_before ^ block->address >> LINK_SHIFT);
}

/* Whether it cannot have been allocated again in a part of the record that is missing. */
static bool is_still_free(const struct lap_report_part *part, const struct lap_heap_block *block)
{
    const struct heap *heap = part->state;
    size_t size;
    const uint8_t *first = lap_process_memory(part->report->process, block->address, &size);
    uint64_t word = 0;

    if (size >= sizeof word)
        memcpy(&word, first, sizeof word);
    return block->freed.time_ns >= heap->whole_since_ns || is_link(block, word);
}

/*
 * A walk along a list overwrites the pointer to the freed block with what it reads there. But the
 * link that glibc leaves in a block is made from the block's address, and so gives it away.
 */
static const struct lap_heap_block *block_with_link(const struct heap *heap, uint64_t pointer)
{
    const struct lap_heap_block *found = NULL;

    LAP_MAP_FOR (slot, &heap->blocks) {
        const struct lap_heap_block *block = slot->value;

        if (!block->allocated.class || !block->freed.class || !is_link(block, pointer))
            continue;
        /* The last in each list has the same link as its neighbours, seen or not. */
        if (found || (!block->freed_before && heap->whole_since_ns))
            return NULL;
        found = block;
    }
    return found;
}

/* The allocator reads free blocks as a matter of course. */
static bool is_in_allocator(const struct lap_stack *stack)
{
    LAP_VEC_FOR (frame, &stack->frames) {
        const char *module = frame->module ? lap_module_name(frame->module) : "";

        if (lap_globs_select(lap_text_of("liblastlap-heap*,lib*malloc*"), module))
            return true;
        if (!frame->runtime)
            break;
    }
    return false;
}

static bool is_inside_call(const struct lap_stack *stack, const struct lap_heap_call *call)
{
    for (size_t i = 1; call->class && i < stack->frames.count; i++)
        if (stack->frames.items[i].address == call->caller)
            return true;
    return false;
}

static void find_use(struct lap_report_part *part)
{
    const struct lap_cause *cause = part->report->cause;
    struct heap *heap = part->state;
    const struct lap_heap_block *block = NULL;
    struct lap_origins origins;

    lap_origins_find(part->report, &origins);
    /* A fault at an address shows that nothing has been allocated there since. */
    if (lap_cause_has_address(cause) && (cause->signal == SIGSEGV || cause->signal == SIGBUS) &&
        (block = freed_block_at(heap, cause->address, origins.pointer))) {
        heap->found = (struct lap_heap_finding){LAP_HEAP_FAULT_IN_BLOCK, &use_after_free, *block,
                                                .address = cause->address};
        return;
    }
    for (const struct lap_origin_read *read = origins.reads; read < origins.reads + origins.count;
         read++) {
        if (!(block = freed_block_at(heap, read->address, read->base)))
            continue;
        heap->found = (struct lap_heap_finding){LAP_HEAP_READ_FROM_BLOCK,
                                                is_still_free(part, block) ? &use_after_free : NULL,
                                                *block, .address = read->address, .pc = read->pc};
        return;
    }

    uint64_t pointer = origins.has_pointer ? origins.pointer : cause->address;
    if ((origins.has_pointer || lap_cause_has_address(cause)) &&
        (block = block_with_link(heap, pointer)))
        heap->found = (struct lap_heap_finding){LAP_HEAP_ALLOCATORS_LINK, &use_after_free, *block,
                                                .address = block->address, .pointer = pointer};
}

static bool finish(struct lap_report_part *part)
{
    struct lap_report *report = part->report;
    const struct lap_report_thread *culprit = lap_report_culprit(report);
    struct heap *heap = part->state;

    if (culprit && report->cause->kind == LAP_CAUSE_SIGNAL && heap->blocks.count &&
        !lap_cause_is_foreign(report->process, report->cause)) {
        const struct heap_thread *thread = lap_part_thread(part, culprit);
        bool in_release = is_inside_call(&culprit->stack, &thread->release);

        if (in_release && thread->released.freed.class) {
            heap->found = freed_twice(thread, LAP_HEAP_FAILED_IN_FREE);
            heap->found.diagnosis = &double_free;
        } else if (!in_release && !is_in_allocator(&culprit->stack)) {
            find_use(part);
        } else if (heap->twice.evidence) {
            heap->twice.diagnosis = &double_free;
        }
    }
    if (!heap->found.evidence)
        heap->found = heap->twice;
    if (heap->found.diagnosis)
        report->diagnosis = heap->found.diagnosis;
    return true;
}

static bool start(struct lap_report_part *part)
{
    struct heap *heap = part->state;

    if (!part->report->process)
        part->roles = 0;
    LAP_VEC_FOR (thread, &part->report->threads)
        heap->whole_since_ns = LAP_MAX(heap->whole_since_ns, (*thread)->complete_ns);
    return true;
}

static void free_heap(struct lap_report_part *part)
{
    struct heap *heap = part->state;

    lap_map_free(&heap->blocks);
    lap_map_free(&heap->stacks);
}

const struct lap_analysis lap_heap_analysis = {
    .size = sizeof(struct heap),
    .thread_size = sizeof(struct heap_thread),
    .roles = LAP_ROLES(PROGRAM) | LAP_ROLES(LOSS),
    .start = start,
    .see = see,
    .finish = finish,
    .free = free_heap,
};
