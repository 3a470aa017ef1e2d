#include "timeline/reader.h"

static void release_wrapped(struct lap_reader *reader)
{
    lap_source_close(reader->source);
    free(reader);
}

int lap_reader_wrap(struct lap_source *source, struct lap_reader **out, struct lap_error *err)
{
    *out = malloc(sizeof **out);
    if (!*out) {
        lap_source_close(source);
        return lap_fail_memory(err);
    }
    **out = (struct lap_reader){.source = source, .release = release_wrapped};
    return 0;
}

void lap_reader_close(struct lap_reader *reader)
{
    if (reader)
        reader->release(reader);
}

int lap_reader_next(struct lap_reader *reader, const struct lap_event **out, struct lap_error *err)
{
    return reader->source->next(reader->source, out, err);
}

size_t lap_reader_damage(const struct lap_reader *reader, struct lap_error *first)
{
    if (first && reader->damage_count)
        *first = reader->first_damage;
    return reader->damage_count;
}
