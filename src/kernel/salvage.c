/*
 * Version 7 keeps its list of CPUs at the end, so a file that was cut has lost it. The pages can
 * still be found, since each CPU's start on a page boundary. Which CPU they are from cannot: they
 * are numbered in order, which is right unless one recorded nothing.
 */
#include "kernel/container.h"

/* Compressed pages are a count, and then that many chunks. */
static void skip_chunks(struct lap_cursor *data)
{
    for (uint32_t left = lap_cursor_u32(data); left && !data->overrun; left--) {
        uint32_t packed_size = lap_cursor_u32(data);

        lap_cursor_skip(data, sizeof(uint32_t) + (uint64_t)packed_size);
    }
}

/* The next CPU's pages begin where time goes back. */
static void skip_pages(struct lap_cursor *data, uint32_t page_size)
{
    for (uint64_t latest = 0; lap_cursor_left(data); lap_cursor_skip(data, page_size)) {
        struct lap_cursor page = *data;
        uint64_t time = lap_cursor_u64(&page);

        if (time < latest && !page.overrun)
            return;
        latest = time;
    }
}

bool lap_dat_salvage(struct lap_dat_container *container, struct lap_cursor data, bool compressed)
{
    struct lap_dat_part part = {.page_size = container->page_size, .compressed = compressed};

    for (; part.cpu < LAP_MAX_CPUS && container->parts.count < LAP_DAT_MAX_STREAMS; part.cpu++) {
        part.offset = LAP_ROUND_UP(data.position, part.page_size);
        if (!lap_cursor_seek(&data, part.offset) || !lap_cursor_left(&data))
            break;
        if (compressed)
            skip_chunks(&data);
        else
            skip_pages(&data, part.page_size);

        /* One byte too many marks the part as cut. */
        part.size = data.position - part.offset + data.overrun;
        if (!LAP_VEC_PUSH(&container->parts, part))
            return false;
    }
    return true;
}
