#include "views/export/losses.h"

#include "views/export/export.h"

#include <inttypes.h>

static const char *keep(struct lap_losses *losses, const struct lap_out *words)
{
    const char *kept = words->error ? NULL : lap_pool_copy(&losses->pool, words->data, words->used);

    losses->out_of_memory |= !kept;
    return kept ? kept : "";
}

static void report(struct lap_problems *self, enum lap_severity severity,
                   const struct lap_error *problem)
{
    struct lap_losses *losses = LAP_CONTAINER(self, struct lap_losses, problems);
    LAP_SCOPED(lap_out_close) struct lap_out words = {0};

    if (losses->forward)
        losses->forward->report(losses->forward, severity, problem);
    if (severity != LAP_DAMAGE)
        return;
    if (lap_out_open(&words, -1, NULL) < 0) {
        losses->out_of_memory = true;
        return;
    }
    lap_out_string(&words, "damage: ");
    if (problem->path[0]) {
        lap_out_text_string(&words, problem->path);
        lap_out_string(&words, ": ");
    }
    if (problem->offset != LAP_NO_OFFSET)
        lap_out_format(&words, "offset %" PRIu64 ": ", problem->offset);
    lap_out_text_string(&words, problem->message);
    losses->out_of_memory |= !LAP_VEC_PUSH(&losses->damage, keep(losses, &words));
}

struct lap_losses lap_losses_start(struct lap_problems *forward)
{
    return (struct lap_losses){.problems = {report}, .forward = forward};
}

static void write_text(struct lap_out *out, const char *before, const struct lap_event *event,
                       const char *name)
{
    const struct lap_field *field = lap_fields_find(event->fields, name);

    if (field && field->class->type == LAP_TYPE_STRING && field->count) {
        lap_out_string(out, before);
        lap_out_text(out, field->text, field->count);
    }
}

const char *lap_losses_record(struct lap_losses *losses, const struct lap_event *event)
{
    LAP_SCOPED(lap_out_close) struct lap_out words = {0};
    uint64_t count = (uint64_t)lap_export_integer(event, "count", 0);

    if (lap_out_open(&words, -1, NULL) < 0) {
        losses->out_of_memory = true;
        return "";
    }
    if (count)
        lap_out_format(&words, "lost %" PRIu64, count);
    else
        lap_out_string(&words, "lost some");
    write_text(&words, " ", event, "what");
    if (event->tid != LAP_UNKNOWN)
        lap_out_format(&words, " of thread %d", event->tid);
    else if (event->cpu != LAP_UNKNOWN)
        lap_out_format(&words, " of cpu %d", event->cpu);
    write_text(&words, ": ", event, "reason");

    const char *kept = keep(losses, &words);
    losses->out_of_memory |= !LAP_VEC_PUSH(&losses->recorded, kept);
    return kept;
}

size_t lap_losses_count(const struct lap_losses *losses)
{
    return losses->recorded.count + losses->damage.count;
}

const char *lap_losses_at(const struct lap_losses *losses, size_t index)
{
    return index < losses->recorded.count ? losses->recorded.items[index]
                                          : losses->damage.items[index - losses->recorded.count];
}

void lap_losses_free(struct lap_losses *losses)
{
    LAP_VEC_FREE(&losses->damage);
    LAP_VEC_FREE(&losses->recorded);
    lap_pool_free(&losses->pool);
}
