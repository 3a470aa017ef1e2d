#include "analysis/holdups.h"

#include "base/macros.h"
#include "base/search.h"

#include <stdio.h>

enum {
    MAX_NESTING = 4, /* Of interrupts. */
    MAX_CHAIN = 4,
    MAX_FRAMES = 64,
    IDLE_EXIT_NS = 500000, /* A CPU that is idle has woken up by then. */
};

/* A fault, a cgroup's throttling, or a time in an interrupt without those inside it. */
struct lap_holdup_piece {
    int64_t from_ns, to_ns;
    int32_t tid;
    enum lap_holdup_kind kind;
    const struct lap_sample *sample;
    const char *name;
    bool resumes; /* After an interrupt inside it. */
};

struct handlers {
    const char *names[MAX_NESTING];
    size_t depth;
    int64_t since_ns;
    bool resumed;
};

static uint64_t hash_text(const char *text, uint64_t seed)
{
    return text ? lap_hash(text, strlen(text), seed) : seed;
}

static const char *interrupt_name(struct lap_holdup_events *events, const struct lap_event *event)
{
    uint16_t place = event->class->name_field;
    const struct lap_field *field = place ? &event->fields.items[place - 1] : NULL;
    const char *kind = event->class->span;
    char text[64];

    snprintf(text, sizeof text, "%s", kind);
    if (field && field->class->type == LAP_TYPE_STRING)
        snprintf(text, sizeof text, "%s %.*s", kind, (int)LAP_MIN(field->count, 48), field->text);
    for (size_t i = 0; field && i < field->class->label_count; i++)
        if (lap_label_covers(&field->class->labels[i], field))
            snprintf(text, sizeof text, "%s %s", kind, field->class->labels[i].name);

    uint64_t key = hash_text(text, 0);
    char *name = lap_map_get(&events->names, key);
    if (!name && (name = lap_pool_string(&events->pool, text)) &&
        !lap_map_put(&events->names, key, name))
        return NULL;
    return name;
}

static bool see_interrupt(struct lap_holdup_events *events, const struct lap_event *event)
{
    struct handlers *cpu = lap_map_get(&events->cpus, (uint32_t)event->cpu);

    if (!cpu && (!(cpu = LAP_POOL_NEW(&events->pool, struct handlers, 1)) ||
                 !lap_map_put(&events->cpus, (uint32_t)event->cpu, cpu)))
        return false;

    struct lap_holdup_piece piece = {cpu->since_ns,
                                     event->time_ns,
                                     event->tid,
                                     LAP_HOLDUP_INTERRUPT,
                                     .name = cpu->depth ? cpu->names[cpu->depth - 1] : NULL,
                                     .resumes = cpu->resumed};
    if (piece.name && piece.tid > 0 && !LAP_VEC_PUSH(&events->interrupts, piece))
        return false;
    cpu->since_ns = event->time_ns;
    cpu->resumed = event->class->role == LAP_ROLE_INTERRUPT_END;
    if (cpu->resumed) {
        cpu->depth -= cpu->depth > 0;
        return true;
    }
    cpu->depth -= cpu->depth == MAX_NESTING;
    return (cpu->names[cpu->depth++] = interrupt_name(events, event)) != NULL;
}

bool lap_holdup_events_add(struct lap_holdup_events *events, const struct lap_event *event)
{
    struct lap_holdup_piece piece = {event->time_ns, event->sample ? event->sample->until_ns : 0,
                                     event->tid, LAP_HOLDUP_MINOR_FAULTS, event->sample};
    struct handlers *cpu;

    events->has_samples |= event->sample && event->class->role != LAP_ROLE_THROTTLED;
    switch (event->class->role) {
    case LAP_ROLE_INTERRUPT:
    case LAP_ROLE_INTERRUPT_END:
        return see_interrupt(events, event);
    case LAP_ROLE_MAJOR_FAULT:
        piece.kind = LAP_HOLDUP_MAJOR_FAULTS;
        return LAP_VEC_PUSH(&events->faults, piece);
    case LAP_ROLE_MINOR_FAULT:
        return LAP_VEC_PUSH(&events->faults, piece);
    case LAP_ROLE_FAULTS_MISSED:
        events->faults_from_ns = event->time_ns;
        return true;
    case LAP_ROLE_THROTTLED:
        return LAP_VEC_PUSH(&events->throttlings, piece);
    case LAP_ROLE_SWITCH:
    case LAP_ROLE_LOSS:
    case LAP_ROLE_WRAP:
        if ((cpu = lap_map_get(&events->cpus, (uint32_t)event->cpu)))
            cpu->depth = 0; /* Any handler's end went unseen. */
        return true;
    default:
        return true;
    }
}

void lap_holdup_events_free(struct lap_holdup_events *events)
{
    LAP_VEC_FREE(&events->faults);
    LAP_VEC_FREE(&events->interrupts);
    LAP_VEC_FREE(&events->throttlings);
    lap_map_free(&events->cpus);
    lap_map_free(&events->names);
    lap_pool_free(&events->pool);
}

uint64_t lap_cgroup_throttled_ns(const struct lap_holdup_events *events, int64_t from_ns,
                                 int64_t to_ns)
{
    uint64_t ns = 0;

    LAP_VEC_FOR (piece, &events->throttlings)
        if (piece->from_ns < to_ns && piece->to_ns > from_ns)
            ns += piece->sample->ns;
    return ns;
}

/* One thread's time, while it is being shared out. What is booked is taken off its stretch. */
struct tally {
    int32_t tid;
    struct lap_sched_split split;
    int64_t *left_ns; /* Of each stretch. */
    bool cgroup_throttled;
    lap_holdup_list *list;
    struct lap_map places;
};

static void end_tally(struct tally *tally)
{
    lap_sched_split_free(&tally->split);
    free(tally->left_ns);
    lap_map_free(&tally->places);
}

static size_t depth_of(const struct lap_sample *sample)
{
    return sample ? sample->frame_count : 0;
}

static bool is_fault(enum lap_holdup_kind kind)
{
    return kind == LAP_HOLDUP_MINOR_FAULTS || kind == LAP_HOLDUP_MAJOR_FAULTS;
}

static bool book(struct tally *tally, uint64_t key, struct lap_holdup one)
{
    uintptr_t place = (uintptr_t)lap_map_get(&tally->places, key);

    if (!place)
        return LAP_VEC_PUSH(tally->list, one) &&
               lap_map_put(&tally->places, key, (void *)tally->list->count);

    struct lap_holdup *all = &tally->list->items[place - 1], before = *all;
    if (is_fault(one.kind)
            ? depth_of(one.sample) > depth_of(all->sample)
            : lap_elapsed(one.from_ns, one.to_ns) > lap_elapsed(all->from_ns, all->to_ns))
        *all = one;
    all->kind =
        before.kind == LAP_HOLDUP_IO || one.kind == LAP_HOLDUP_IO ? LAP_HOLDUP_IO : one.kind;
    all->ns = before.ns + one.ns;
    all->times = before.times + one.times;
    return true;
}

/* An interrupt takes time on the CPU, and a fault its sleeps too. Neither takes a wait for one. */
static bool book_piece(struct tally *tally, const struct lap_holdup_piece *piece)
{
    const struct lap_sched_stretch *stretches = tally->split.stretches.items;
    size_t count = tally->split.stretches.count;
    struct lap_holdup one = {piece->kind, .times = !piece->resumes, .name = piece->name,
                             .task = {LAP_UNKNOWN, LAP_UNKNOWN}, .sample = piece->sample};

    if (piece->tid != tally->tid)
        return true;
    for (size_t i = LAP_PARTITION(j, count, stretches[j].to_ns <= piece->from_ns);
         i < count && stretches[i].from_ns < piece->to_ns; i++) {
        uint64_t both = lap_elapsed(LAP_MAX(stretches[i].from_ns, piece->from_ns),
                                    LAP_MIN(stretches[i].to_ns, piece->to_ns));
        int64_t ns = LAP_MIN((int64_t)both, tally->left_ns[i]);

        if (stretches[i].state == LAP_TASK_RUNNABLE ||
            (stretches[i].state != LAP_TASK_RUNNING && !is_fault(piece->kind)))
            continue;
        tally->left_ns[i] -= ns;
        one.ns += ns;
    }

    uint64_t site = depth_of(piece->sample) ? piece->sample->frames[0] : (uintptr_t)piece->name;
    return !one.ns || book(tally, lap_hash(&site, sizeof site, piece->kind), one);
}

/* Only throttling gives the CPU of a thread that can run to no one. */
static bool is_throttled(const struct tally *tally, const struct lap_sched_stretch *stretch)
{
    if (stretch->to_ns - stretch->from_ns < IDLE_EXIT_NS)
        return false;
    return (stretch->preempted && stretch->first.tid == 0) ||
           (tally->cgroup_throttled && (stretch->first.tid == 0 || stretch->last.tid == 0));
}

static enum lap_holdup_kind kind_of(const struct tally *tally,
                                    const struct lap_sched_stretch *stretch)
{
    const struct lap_sample *sample = stretch->sample;

    if (stretch->state == LAP_TASK_RUNNING)
        return LAP_HOLDUP_RUNNING;
    if (stretch->state == LAP_TASK_RUNNABLE)
        return is_throttled(tally, stretch) ? LAP_HOLDUP_THROTTLED : LAP_HOLDUP_CPU_TAKEN;
    if (sample && sample->in_io)
        return LAP_HOLDUP_IO;
    if (stretch->state == LAP_TASK_BLOCKED)
        return LAP_HOLDUP_BLOCKED;
    return sample && sample->syscall && strncmp(sample->syscall, "futex", strlen("futex")) == 0
               ? LAP_HOLDUP_LOCK
               : LAP_HOLDUP_SLEEP;
}

/* A call that waits for a device sleeps many times, and whoever is at hand wakes it. */
static bool book_stretch(struct tally *tally, const struct lap_sched_stretch *stretch, int64_t ns)
{
    struct lap_holdup one = {kind_of(tally, stretch),
                             ns,
                             1,
                             .from_ns = stretch->from_ns,
                             .to_ns = stretch->to_ns,
                             .task = {LAP_UNKNOWN, LAP_UNKNOWN}};
    bool in_kernel = one.kind == LAP_HOLDUP_IO || one.kind == LAP_HOLDUP_BLOCKED;

    if (ns <= 0 || stretch->state == LAP_TASK_EXITED)
        return true;
    if (one.kind != LAP_HOLDUP_RUNNING && one.kind != LAP_HOLDUP_THROTTLED)
        one.task = stretch->last.tid == 0 ? stretch->first : stretch->last;
    if (one.kind >= LAP_HOLDUP_SLEEP)
        one.sample = stretch->sample;

    int32_t whose[] = {in_kernel ? LAP_HOLDUP_IO : one.kind, in_kernel ? 0 : one.task.tid};
    uint64_t key = lap_hash(whose, sizeof whose, 0);
    if (one.sample)
        key = lap_hash(one.sample->frames, one.sample->frame_count * sizeof(uint64_t),
                       hash_text(one.sample->syscall, key));
    return book(tally, key, one);
}

static int compare_holdups(const void *left, const void *right)
{
    const struct lap_holdup *a = left, *b = right;

    if (a->ns != b->ns)
        return a->ns > b->ns ? -1 : 1;
    return (a->from_ns > b->from_ns) - (a->from_ns < b->from_ns);
}

static bool share_out(const struct lap_holdup_sources *sources, int32_t tid, int64_t from_ns,
                      int64_t to_ns, lap_holdup_list *out)
{
    LAP_SCOPED(end_tally) struct tally tally = {tid, .list = out};

    if (lap_sched_split(sources->sched, tid, from_ns, to_ns, &tally.split, NULL) < 0 ||
        !(tally.left_ns = calloc(tally.split.stretches.count + 1, sizeof *tally.left_ns)))
        return false;

    const struct lap_sched_stretch *stretches = tally.split.stretches.items;
    bool booked = true;
    tally.cgroup_throttled = lap_cgroup_throttled_ns(sources->events, from_ns, to_ns) > 0;
    for (size_t i = 0; i < tally.split.stretches.count; i++)
        tally.left_ns[i] = stretches[i].to_ns - stretches[i].from_ns;
    LAP_VEC_FOR (piece, &sources->events->interrupts)
        booked = booked && book_piece(&tally, piece);
    LAP_VEC_FOR (piece, &sources->events->faults)
        booked = booked && book_piece(&tally, piece);
    for (size_t i = 0; i < tally.split.stretches.count; i++)
        booked = booked && book_stretch(&tally, &stretches[i], tally.left_ns[i]);
    LAP_VEC_SORT(out, compare_holdups);
    return booked;
}

static bool name_stack(const struct lap_holdup_sources *sources, struct lap_holdup *holdup)
{
    struct lap_thread thread = {.frame_count = depth_of(holdup->sample)};

    if (!thread.frame_count)
        return true;
    thread.frames = holdup->sample->frames;
    return lap_stack_build(sources->symbols, sources->process, &thread, MAX_FRAMES, &holdup->stack,
                           NULL) == 0;
}

/* A waker that did many things, or was not traced, explains nothing: one must fill a third. */
static bool look_behind(const struct lap_holdup_sources *sources, struct lap_holdup *holdup)
{
    lap_holdup_list list = {0};

    if (holdup->kind < LAP_HOLDUP_SLEEP || holdup->task.tid <= 0)
        return true;

    bool found = share_out(sources, holdup->task.tid, holdup->from_ns, holdup->to_ns, &list);
    if (found && list.count && list.items[0].ns >= (holdup->to_ns - holdup->from_ns) / 3) {
        if ((holdup->behind = malloc(sizeof *holdup)))
            *holdup->behind = list.items[0];
        found = holdup->behind != NULL;
    }
    LAP_VEC_FREE(&list);
    return found;
}

bool lap_holdups_find(const struct lap_holdup_sources *sources, int32_t tid, int64_t from_ns,
                      int64_t to_ns, lap_holdup_list *out)
{
    if (!share_out(sources, tid, from_ns, to_ns, out))
        return false;
    out->count = LAP_MIN(out->count, LAP_MAX_HOLDUPS);
    LAP_VEC_FOR (first, out) {
        size_t length = 0;

        for (struct lap_holdup *link = first; link; link = link->behind)
            if (!name_stack(sources, link) || (length++ < MAX_CHAIN && !look_behind(sources, link)))
                return false;
    }
    return true;
}

void lap_holdups_free(lap_holdup_list *list)
{
    LAP_VEC_FOR (first, list) {
        lap_stack_free(&first->stack);
        for (struct lap_holdup *link = first->behind, *next; link; link = next) {
            next = link->behind;
            lap_stack_free(&link->stack);
            free(link);
        }
    }
    LAP_VEC_FREE(list);
}
