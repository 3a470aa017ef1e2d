/*
 * The page's data is a row of blocks, so that a browser unpacks only what it shows. Each is an
 * element that holds JSON, deflated and in base64, and is known by its place in the row.
 */
#ifndef LAP_VIEWS_HTML_BLOCK_H
#define LAP_VIEWS_HTML_BLOCK_H

#include "views/json.h"

#include <zlib.h>

struct lap_html_blocks {
    struct lap_out *page;
    struct lap_out text; /* Write a block's JSON here. */
    size_t count;        /* Of finished blocks, and so the number of the present one. */
    uint64_t page_size;
    z_stream stream;
    uint8_t packed[3 * LAP_OUT_ROOM / 4];
};

int lap_html_blocks_open(struct lap_html_blocks *blocks, struct lap_out *page,
                         struct lap_error *err);
void lap_html_blocks_close(struct lap_html_blocks *blocks); /* Accepts a zeroed struct. */

/* The page reads every block of the index when it opens, and the others on demand. */
struct lap_json lap_html_block_begin(struct lap_html_blocks *blocks, bool is_index);
void lap_html_block_end(struct lap_html_blocks *blocks);

/* Moves `text` to the page if there is much of it. Call it often. */
void lap_html_block_drain(struct lap_html_blocks *blocks);

/* lap_json_hex() for memory of any size. */
void lap_html_block_hex(struct lap_html_blocks *blocks, struct lap_json *json, const char *key,
                        const uint8_t *bytes, size_t size);

/* Of the present block's JSON so far. */
static inline uint64_t lap_html_block_size(const struct lap_html_blocks *blocks)
{
    return blocks->stream.total_in + blocks->text.used;
}

#endif
