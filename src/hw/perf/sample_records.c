/* Notes where a perf.data's samples are, and what is needed to read them later, in time order. */
#include "hw/perf/records.h"
#include "hw/perf/samples.h"

#define BEFORE_ID (PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_ADDR)

/* Counted from 1; 0 if the id is unknown. All events of a file have their id in the same place. */
static size_t event_of(const struct lap_perf_records *records, struct lap_cursor body)
{
    const struct lap_hw_recording *recording = records->recording;
    uint64_t has = recording->events.count ? recording->events.items[0].sample_type : 0;

    if (recording->events.count < 2 || !(has & (PERF_SAMPLE_IDENTIFIER | PERF_SAMPLE_ID)))
        return recording->events.count > 0;
    if (!(has & PERF_SAMPLE_IDENTIFIER))
        lap_cursor_skip(&body, 8 * __builtin_popcountll(has & BEFORE_ID));
    return (size_t)lap_map_get(&records->event_of_id, lap_cursor_u64(&body));
}

static const uint8_t *lasting_bytes(struct lap_perf_records *records, struct lap_cursor bytes)
{
    return records->in_scratch ? lap_pool_copy(&records->recording->pool, bytes.data, bytes.size)
                               : bytes.data;
}

static int add_entry(struct lap_hw_recording *recording, struct lap_perf_sample entry)
{
    entry.order = (uint32_t)recording->samples.count;
    return recording->kind != LAP_HW_NONE || LAP_VEC_PUSH(&recording->samples, entry)
               ? 0
               : LAP_NO_MEMORY;
}

int lap_perf_add_sample(struct lap_perf_records *records, struct lap_cursor *body)
{
    struct lap_hw_recording *recording = records->recording;
    struct lap_perf_sample_fields fields;
    size_t event = event_of(records, *body);

    if (recording->kind != LAP_HW_NONE)
        return 0;
    body->overrun |= !event;
    if (!event || !lap_perf_sample_parse(&recording->events.items[event - 1], body, &fields))
        return 0;

    /* What follows is not used. */
    const uint8_t *data = lasting_bytes(records, lap_cursor_over(body->data, body->position));
    if (!data)
        return LAP_NO_MEMORY;
    return add_entry(recording,
                     (struct lap_perf_sample){fields.time, data, .size = (uint32_t)body->position,
                                              .event = (uint32_t)event - 1});
}

int lap_perf_add_lost_samples(struct lap_perf_records *records, uint64_t time, uint64_t count)
{
    return add_entry(
        records->recording,
        (struct lap_perf_sample){time & INT64_MAX, .lost = (uint32_t)LAP_MIN(count, UINT32_MAX)});
}

/* For each event in order: its attributes, the number of its ids, its name, and the ids. */
int lap_perf_add_event_names(struct lap_perf_records *records, struct lap_cursor *content)
{
    struct lap_hw_recording *recording = records->recording;
    uint32_t count = lap_cursor_u32(content), attribute_size = lap_cursor_u32(content);

    for (size_t i = 0; i < count && i < recording->events.count; i++) {
        lap_cursor_skip(content, attribute_size);

        uint64_t ids = lap_cursor_u32(content);
        struct lap_cursor text = lap_cursor_slice(content, lap_cursor_u32(content));
        const char *name = lap_cursor_string(&text);

        lap_cursor_skip(content, 8 * ids);
        if (name && !(recording->events.items[i].name = lap_pool_string(&recording->pool, name)))
            return LAP_NO_MEMORY;
    }
    return 0;
}

int lap_perf_add_formats(struct lap_perf_records *records, struct lap_cursor content)
{
    struct lap_hw_recording *recording = records->recording;
    size_t size = lap_cursor_left(&content);

    if (!size)
        return 0;
    recording->formats = lasting_bytes(records, lap_cursor_slice(&content, size));
    recording->formats_size = size;
    return recording->formats ? 0 : LAP_NO_MEMORY;
}
