#include "views/html/block.h"

#define DRAIN_AT 65536

int lap_html_blocks_open(struct lap_html_blocks *blocks, struct lap_out *page,
                         struct lap_error *err)
{
    blocks->page = page;
    if (deflateInit(&blocks->stream, Z_BEST_SPEED) != Z_OK)
        return lap_fail_memory(err);
    return lap_out_open(&blocks->text, -1, err);
}

void lap_html_blocks_close(struct lap_html_blocks *blocks)
{
    deflateEnd(&blocks->stream);
    lap_out_close(&blocks->text);
}

/* `packed` holds a multiple of three bytes, so only a block's last piece is padded. */
static void write_packed(struct lap_html_blocks *blocks)
{
    static const char digits[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    size_t size = sizeof blocks->packed - blocks->stream.avail_out, padding = (3 - size % 3) % 3;
    char *at = lap_out_room(blocks->page, LAP_OUT_ROOM);

    memset(blocks->packed + size, 0, padding);
    for (const uint8_t *bytes = blocks->packed; bytes < blocks->packed + size; bytes += 3) {
        uint32_t bits = (uint32_t)bytes[0] << 16 | (uint32_t)bytes[1] << 8 | bytes[2];

        for (int shift = 18; shift >= 0; shift -= 6)
            *at++ = digits[bits >> shift & 63];
    }
    memset(at - padding, '=', padding);
    lap_out_advance(blocks->page, at);
    blocks->page_size += (size + padding) / 3 * 4;
    blocks->stream.next_out = blocks->packed;
    blocks->stream.avail_out = sizeof blocks->packed;
}

static void pack_text(struct lap_html_blocks *blocks, int flush)
{
    blocks->stream.next_in = (uint8_t *)blocks->text.data;
    blocks->stream.avail_in = (uInt)blocks->text.used;
    while (deflate(&blocks->stream, flush) == Z_OK && !blocks->stream.avail_out)
        write_packed(blocks);
    blocks->text.used = 0;
}

struct lap_json lap_html_block_begin(struct lap_html_blocks *blocks, bool is_index)
{
    lap_out_string(blocks->page, is_index ? "<script type=\"text/plain\" class=\"index\">"
                                          : "<script type=\"text/plain\">");
    deflateReset(&blocks->stream);
    blocks->stream.next_out = blocks->packed;
    blocks->stream.avail_out = sizeof blocks->packed;
    return (struct lap_json){&blocks->text};
}

void lap_html_block_end(struct lap_html_blocks *blocks)
{
    pack_text(blocks, Z_FINISH);
    write_packed(blocks);
    lap_out_string(blocks->page, "</script>\n");
    blocks->count++;
}

void lap_html_block_drain(struct lap_html_blocks *blocks)
{
    if (blocks->text.used >= DRAIN_AT)
        pack_text(blocks, Z_NO_FLUSH);
}

void lap_html_block_hex(struct lap_html_blocks *blocks, struct lap_json *json, const char *key,
                        const uint8_t *bytes, size_t size)
{
    lap_out_char(lap_json_key(json, key), '"');
    for (size_t at = 0; at < size; at += DRAIN_AT) {
        lap_out_hex(json->out, bytes + at, LAP_MIN(size - at, DRAIN_AT));
        lap_html_block_drain(blocks);
    }
    lap_out_char(json->out, '"');
}
