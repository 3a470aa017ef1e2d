/*
 * Instructions and branches, on all cores and in order.
 *
 * Workers take batches of stretches in the order of the output, word them into a buffer of their
 * own, and write it when their turn comes. One whose buffer is full waits for its turn early, so
 * memory is bounded whatever the trace.
 */
#include "views/hw/flow_parts.h"

#include <pthread.h>
#include <sched.h>

#define BATCH_TRACE 2048 /* Bytes of trace; a batch has at least this, where there is more. */
#define BUFFER_LIMIT (8U << 20) /* For a worker that is ahead. */
#define WRITE_SIZE (128U << 10) /* For the one whose turn it is: this stays in the cache. */

/* The workers share what is under the lock, and flow->out and flow->gaps by turns. */
struct crew {
    struct lap_flow *flow;
    pthread_mutex_t lock;
    pthread_cond_t turn_passed;
    size_t thread, stretch; /* The first that no worker has taken. */
    uint64_t batches, turn;
    bool stopped, out_of_memory;
};

struct batch {
    const struct lap_hw_thread *thread;
    size_t first, count;
    uint64_t number;
};

struct worker {
    struct crew *crew;
    pthread_t handle;
    struct lap_flow_lines lines;
    struct lap_out buffer;
    struct lap_hw_gaps gaps;
    char apart[128]; /* Keeps what two workers write out of one cache line. */
};

static size_t batch_end(const struct lap_flow *flow, const struct lap_hw_thread *thread, size_t at)
{
    if (flow->options->last)
        return thread->stretch_count;
    for (size_t size = 0; size < BATCH_TRACE && at < thread->stretch_count; at++) {
        const struct lap_hw_unit *unit = &flow->plan.units.items[thread->stretches[at]->unit];

        size += unit->size / unit->stretch_count;
    }
    return at;
}

static bool take_batch(struct crew *crew, struct batch *batch)
{
    pthread_mutex_lock(&crew->lock);

    bool any = !crew->stopped && crew->thread < crew->flow->threads.count;
    if (any) {
        const struct lap_hw_thread *thread = crew->flow->threads.items[crew->thread];
        size_t end = batch_end(crew->flow, thread, crew->stretch);

        *batch = (struct batch){thread, crew->stretch, end - crew->stretch, crew->batches++};
        crew->stretch = end < thread->stretch_count ? end : 0;
        crew->thread += crew->stretch == 0;
    }
    pthread_mutex_unlock(&crew->lock);
    return any;
}

static bool has_turn(struct crew *crew, const struct batch *batch, bool wait)
{
    pthread_mutex_lock(&crew->lock);
    while (wait && crew->turn != batch->number)
        pthread_cond_wait(&crew->turn_passed, &crew->lock);

    bool has = crew->turn == batch->number;
    pthread_mutex_unlock(&crew->lock);
    return has;
}

/*
 * Straight to the descriptor, which spares a copy of everything. False once the output has failed.
 */
static bool write_buffer(struct worker *worker)
{
    struct lap_out *out = worker->crew->flow->out, direct = worker->buffer;

    worker->lines.sites.out_of_memory |= worker->buffer.error != 0;
    if (out->fd < 0 || direct.used < WRITE_SIZE / 2) {
        lap_out_bytes(out, direct.data, direct.used);
    } else if (lap_out_flush(out) == 0) {
        direct.fd = out->fd;
        out->error = lap_out_flush(&direct);
    }
    worker->buffer.used = 0;
    return !out->error;
}

static void pass_turn(struct worker *worker)
{
    struct crew *crew = worker->crew;

    lap_hw_gaps_add(&crew->flow->gaps, &worker->gaps);
    pthread_mutex_lock(&crew->lock);
    crew->out_of_memory |= worker->lines.sites.out_of_memory;
    crew->stopped = crew->out_of_memory || crew->flow->out->error;
    crew->turn++;
    pthread_cond_broadcast(&crew->turn_passed);
    pthread_mutex_unlock(&crew->lock);
}

static uint64_t count_lines(struct worker *worker, const struct batch *batch)
{
    struct lap_hw_reader *reader = &worker->lines.reader;
    uint64_t count = 0;

    lap_hw_reader_start(reader, batch->thread->stretches + batch->first, batch->count);
    for (const struct lap_hw_step *step; (step = lap_hw_reader_next(reader));)
        count += lap_flow_line_count(worker->lines.options->form, step);
    return count;
}

/* Cuts a whole thread down to an end that has enough lines, and says how many it has to spare. */
static uint64_t keep_last(struct worker *worker, struct batch *batch, uint64_t wanted)
{
    size_t all = batch->count;

    for (size_t count = 1;; count *= 2) {
        batch->count = LAP_MIN(count, all);
        batch->first = all - batch->count;

        uint64_t lines = count_lines(worker, batch);
        if (lines >= wanted || !batch->first)
            return lines - LAP_MIN(lines, wanted);
    }
}

static void show_batch(struct worker *worker, struct batch batch)
{
    struct lap_flow_lines *lines = &worker->lines;
    const struct lap_flow_options *options = lines->options;
    size_t next_look = WRITE_SIZE;

    if (batch.first == 0)
        lap_flow_show_heading(lines, batch.thread, batch.number == 0);

    uint64_t skip = options->last ? keep_last(worker, &batch, options->last) : 0;
    worker->gaps = (struct lap_hw_gaps){0};
    lap_hw_reader_start(&lines->reader, batch.thread->stretches + batch.first, batch.count);
    for (const struct lap_hw_step *step; (step = lap_hw_reader_next(&lines->reader));) {
        if (LAP_UNLIKELY(skip) && skip >= lap_flow_line_count(options->form, step)) {
            skip -= lap_flow_line_count(options->form, step);
            continue;
        }
        lap_flow_show_step(lines, step, (uint32_t)skip);
        skip = 0;
        if (LAP_UNLIKELY(step->kind == LAP_STEP_GAP))
            worker->gaps.count[step->gap]++;
        if (LAP_LIKELY(worker->buffer.used < next_look))
            continue;
        if (has_turn(worker->crew, &batch, worker->buffer.used >= BUFFER_LIMIT) &&
            !write_buffer(worker))
            break;
        next_look = worker->buffer.used + WRITE_SIZE;
    }
    has_turn(worker->crew, &batch, true);
    write_buffer(worker);
    pass_turn(worker);
}

static void *work(void *argument)
{
    struct worker *worker = argument;

    for (struct batch batch; take_batch(worker->crew, &batch);)
        show_batch(worker, batch);
    return NULL;
}

static size_t worker_count(const struct lap_flow *flow)
{
    size_t count = flow->options->jobs;
    cpu_set_t cpus;

    if (!count)
        count = sched_getaffinity(0, sizeof cpus, &cpus) == 0 ? (size_t)CPU_COUNT(&cpus)
                                                              : LAP_FLOW_MAX_JOBS;
    count = LAP_MIN(count, LAP_MIN(flow->plan.stretches.count, LAP_FLOW_MAX_JOBS));
    return LAP_MAX(count, 1);
}

static int open_worker(struct worker *worker, struct crew *crew, struct lap_error *err)
{
    struct lap_flow *flow = crew->flow;
    int status = lap_flow_lines_open(&worker->lines, &flow->plan, flow->image, flow->options, err);

    worker->crew = crew;
    worker->lines.out = &worker->buffer;
    return status < 0 ? status : lap_out_open(&worker->buffer, -1, err);
}

/* The caller is the first worker. If no more threads can be had, fewer do the work. */
static void run_workers(struct worker *workers, size_t count)
{
    size_t started = 1;

    while (started < count &&
           pthread_create(&workers[started].handle, NULL, work, &workers[started]) == 0)
        started++;
    work(workers);
    while (--started)
        pthread_join(workers[started].handle, NULL);
}

int lap_flow_show_steps(struct lap_flow *flow, struct lap_error *err)
{
    struct crew crew = {flow, PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER};
    size_t count = worker_count(flow);
    LAP_AUTO_FREE struct worker *workers = calloc(count, sizeof *workers);
    int status = 0;

    if (!workers)
        return lap_fail_memory(err);
    for (size_t i = 0; i < count && status == 0; i++)
        status = open_worker(&workers[i], &crew, err);
    if (status == 0)
        run_workers(workers, count);
    for (size_t i = 0; i < count; i++) {
        lap_flow_lines_free(&workers[i].lines);
        lap_out_close(&workers[i].buffer);
    }
    return crew.out_of_memory ? lap_fail_memory(err) : status;
}
