/*
 * Where generated code came from. A hook moves instructions out of a function, and a thread that is
 * stopped in the copy must be shown at the original.
 *
 * Each page of generated code ends with its own map, so that one page of a process or of a core is
 * all that a reader needs:
 *
 *     code ... | the origins, from the last to the first | struct lap_moved_footer
 */
#ifndef LAP_ARENA_MOVED_H
#define LAP_ARENA_MOVED_H

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#define LAP_MOVED_MAGIC "lap moved code 1"

enum {
    LAP_MOVED_PAGE = 4096
};

/* Holds from its offset in the page up to the next one's. */
struct lap_moved_origin {
    uint16_t offset;
    uint16_t pushed;   /* How far the generated code has lowered the stack pointer. */
    uint32_t distance; /* Of the original instruction from `base`. */
};

struct lap_moved_footer {
    uint64_t base, count;
    char magic[16];
};

/* Given the page that holds *pc, makes *pc and *sp those of the original. False for other code. */
static inline bool lap_moved_to_origin(const unsigned char *page, uint64_t *pc, uint64_t *sp)
{
    const unsigned char *at = page + LAP_MOVED_PAGE - sizeof(struct lap_moved_footer);
    struct lap_moved_origin found, next;
    struct lap_moved_footer footer;

    memcpy(&footer, at, sizeof footer);
    if (memcmp(footer.magic, LAP_MOVED_MAGIC, sizeof footer.magic) != 0 || !footer.count ||
        footer.count > (size_t)(at - page) / sizeof found)
        return false;
    memcpy(&found, at - sizeof found, sizeof found);
    for (uint64_t i = 2; i <= footer.count; i++) {
        memcpy(&next, at - i * sizeof next, sizeof next);
        if (next.offset <= *pc % LAP_MOVED_PAGE)
            found = next;
    }
    *pc = footer.base + found.distance;
    *sp += found.pushed;
    return true;
}

#endif
