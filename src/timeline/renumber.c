#include "timeline/renumber.h"

#include "base/macros.h"
#include "base/map.h"
#include "base/search.h"
#include "timeline/process.h"

struct renumbering {
    struct lap_source source;
    struct lap_source *inner;
    struct lap_map kernel_traces; /* By process. */
    struct lap_event event;
};

static void renumber(const struct lap_trace *kernel, int32_t *id)
{
    const struct lap_outer_id *ids = kernel->outer_ids;
    size_t place = LAP_PARTITION(i, kernel->outer_id_count, ids[i].inner < *id);

    if (place < kernel->outer_id_count && ids[place].inner == *id)
        *id = ids[place].outer;
}

static void renumber_process(const struct lap_trace *kernel, struct lap_process *process)
{
    renumber(kernel, &process->pid);
    LAP_VEC_FOR (cause, &process->causes)
        renumber(kernel, &cause->tid);
    LAP_VEC_FOR (thread, &process->threads) {
        renumber(kernel, &thread->tid);
        renumber(kernel, &thread->wait.owner);
    }
    LAP_VEC_FOR (loss, &process->losses)
        renumber(kernel, &loss->tid);
    LAP_VEC_FOR (complete, &process->completes)
        renumber(kernel, &complete->tid);
}

static int next(struct lap_source *source, const struct lap_event **out, struct lap_error *err)
{
    struct renumbering *self = LAP_CONTAINER(source, struct renumbering, source);
    int status = self->inner->next(self->inner, out, err);
    const struct lap_trace *trace = status > 0 ? (*out)->class->trace : NULL;
    const struct lap_trace *kernel =
        trace ? lap_map_get(&self->kernel_traces, (uintptr_t)trace->process) : NULL;

    source->bytes_read = self->inner->bytes_read;
    if (kernel) {
        self->event = **out;
        renumber(kernel, &self->event.pid);
        renumber(kernel, &self->event.tid);
        *out = &self->event;
    }
    return status;
}

static void close_source(struct lap_source *source)
{
    struct renumbering *self = LAP_CONTAINER(source, struct renumbering, source);

    lap_source_close(self->inner);
    lap_map_free(&self->kernel_traces);
    free(self);
}

int lap_renumber_dumps(const lap_trace_list *traces, struct lap_source **source,
                       struct lap_error *err)
{
    struct renumbering *self = NULL;

    LAP_VEC_FOR (item, traces) {
        const struct lap_trace *kernel = *item;

        if (!kernel->outer_id_count || !kernel->dump)
            continue;
        if (!self) {
            if (!(self = calloc(1, sizeof *self)))
                return lap_fail_memory(err);
            self->source = (struct lap_source){next, close_source, 0, (*source)->bytes_total};
            self->inner = *source;
            *source = &self->source;
        }
        /* The process is constant only to those who read the timeline. */
        renumber_process(kernel, (struct lap_process *)kernel->dump->process);
        if (!lap_map_put(&self->kernel_traces, (uintptr_t)kernel->dump->process, (void *)kernel))
            return lap_fail_memory(err);
    }
    return 0;
}
