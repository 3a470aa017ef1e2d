/*
 * Merges the records of all CPUs by time, and decodes them in that order.
 *
 * A CPU's next page is fetched as soon as its last record has been given out. So a loss is known
 * before any other CPU's event that it could have affected, and stands where it began.
 */
#ifndef LAP_KERNEL_MIXER_H
#define LAP_KERNEL_MIXER_H

#include "kernel/decoder.h"

/* One CPU's pages. Embedded in what supplies them. */
struct lap_cpu_stream {
    /*
     * Calls lap_cpu_stream_load() with the next page and returns 1; or returns 0 if there is none
     * now, or a lap_status. The page before may be overwritten.
     */
    int (*fetch)(struct lap_cpu_stream *self, struct lap_error *err);
    struct lap_origin origin;

    LAP_VEC(struct lap_ftrace_record) records;
    size_t position;
    int64_t last_ns;             /* Of the last record that was given out. */
    struct lap_kernel_loss loss; /* If it has a reason, it comes... */
    size_t before_loss;          /* ...after this many of the records. */
    uint8_t *carried;            /* Holds records that were kept from the page before. */
    bool queued;
};

struct lap_queued_stream {
    int64_t time;
    struct lap_cpu_stream *stream;
};

struct lap_mixer {
    struct lap_decoder decoder;
    LAP_VEC(struct lap_queued_stream) heap;
    bool top_is_stale;
    int64_t horizon_ns; /* Later records wait. */
    int64_t floor_ns;   /* Losses are placed no earlier. */
    bool never_back;    /* Nor are records, and the floor follows them. */
    int stack_id;       /* Records with this id belong to an earlier one; -1: none do. */
};

void lap_mixer_init(struct lap_mixer *mixer);
void lap_mixer_free(struct lap_mixer *mixer);

/* numa_node and instance may be set afterwards. */
int lap_cpu_stream_init(struct lap_cpu_stream *stream, struct lap_mixer *mixer, int32_t cpu,
                        struct lap_error *err);
void lap_cpu_stream_free(struct lap_cpu_stream *stream);

/* Appends a page's records; *page says what it held. False when out of memory. */
bool lap_cpu_stream_load(struct lap_cpu_stream *stream, const struct lap_page_layout *layout,
                         const uint8_t *bytes, size_t size, struct lap_page *page);

/* Events are missing before the stream's next record. */
void lap_cpu_stream_lose(struct lap_cpu_stream *stream, uint64_t count, const char *reason);

/* Queues a stream that is new or ran dry, if it has something now. */
int lap_mixer_poll(struct lap_mixer *mixer, struct lap_cpu_stream *stream, struct lap_error *err);

/* For a file, once every stream is queued: looks at how each one begins. */
void lap_mixer_preview(struct lap_mixer *mixer);

/* 1 with an event, 0 if there is none up to the horizon, or a lap_status. */
int lap_mixer_next(struct lap_mixer *mixer, const struct lap_event **out, struct lap_error *err);

#endif
