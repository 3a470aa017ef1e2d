/*
 * A page (the kernel says sub-buffer) of ftrace's ring buffer: a time, a length with two flags,
 * and records that each hold the time since the one before. Nothing in a page is trusted.
 */
#ifndef LAP_KERNEL_PAGE_H
#define LAP_KERNEL_PAGE_H

#include "base/cursor.h"

/* Every record starts with its format's id, two bytes of flags, and the running thread's id. */
#define LAP_RECORD_MIN_SIZE 8
#define LAP_RECORD_FLAGS 2
#define LAP_RECORD_TID 4

/* Of the traced kernel. */
struct lap_page_layout {
    bool big_endian;
    uint8_t long_size;
    uint8_t header_size;
};

struct lap_ftrace_record {
    int64_t time;
    const uint8_t *data;
    uint32_t size; /* At least LAP_RECORD_MIN_SIZE. */
};

struct lap_page {
    int64_t time;
    size_t count;        /* Of records. */
    bool missed;         /* The kernel dropped events just before this page... */
    uint64_t lost;       /* ...this many; 0 if it had no room to say. */
    const char *fault;   /* Why the rest of the page could not be read; else NULL. */
    size_t fault_offset; /* In the page. */
};

static inline size_t lap_page_capacity(size_t page_size)
{
    return page_size / (4 + LAP_RECORD_MIN_SIZE) + 1;
}

/* Fills `records`, which has room for lap_page_capacity(size) of them. They point into `bytes`. */
struct lap_page lap_page_parse(const struct lap_page_layout *layout, const uint8_t *bytes,
                               size_t size, struct lap_ftrace_record *records);

static inline uint16_t lap_record_id(const struct lap_ftrace_record *record, bool big_endian)
{
    uint16_t id;

    memcpy(&id, record->data, sizeof id);
    return big_endian ? __builtin_bswap16(id) : id;
}

static inline int32_t lap_record_tid(const struct lap_ftrace_record *record, bool big_endian)
{
    uint32_t tid;

    memcpy(&tid, record->data + LAP_RECORD_TID, sizeof tid);
    return (int32_t)(big_endian ? __builtin_bswap32(tid) : tid);
}

enum lap_record_context {
    LAP_IN_TASK,
    LAP_IN_SOFTIRQ,
    LAP_IN_HARDIRQ,
    LAP_IN_NMI,
};

static inline enum lap_record_context lap_record_context(const struct lap_ftrace_record *record)
{
    uint8_t flags = record->data[LAP_RECORD_FLAGS];

    if (!(flags & 0x18))
        return LAP_IN_TASK;
    if (!(flags & 0x08))
        return LAP_IN_SOFTIRQ;
    return flags & 0x40 ? LAP_IN_NMI : LAP_IN_HARDIRQ;
}

/* Builds pages in this machine's layout, for events that did not come from ftrace. */
struct lap_page_builder {
    uint8_t *bytes; /* Zeroed before the first record. */
    size_t size, used;
    int64_t time;
};

/* False if the record needs a new page. Its size is a multiple of 4, and at most 112. */
bool lap_page_append(struct lap_page_builder *page, int64_t time, const void *data, size_t size);

/* Says that events were dropped before this page. */
void lap_page_mark_missed(uint8_t *bytes);

#endif
