/* The state of a reference that is made of pieces, such as a chain of mbufs, from theirs. */
#include "dump/state.h"

static bool is_withheld(const struct lap_ref *ref)
{
    return ref->reason == LAP_REASON_SECRET || ref->reason == LAP_REASON_UNDUMPABLE;
}

static bool is_whole(const struct lap_ref *ref)
{
    return ref->state <= LAP_REF_UNVERIFIED;
}

static void add_whole(struct lap_ref *joined, const struct lap_ref *piece)
{
    if (piece->state == LAP_REF_CHANGED || joined->state == LAP_REF_CHANGED)
        joined->state = LAP_REF_CHANGED;
    else if (piece->state != LAP_REF_INTACT)
        joined->state = joined->head_size ? LAP_REF_HEAD_INTACT : LAP_REF_UNVERIFIED;
}

struct lap_ref lap_pieces_join(const struct lap_ref *pieces, size_t count, uint64_t length)
{
    struct lap_ref joined = {.length = length, .head = pieces[0].head, .state = LAP_REF_INTACT};
    bool recycled = false;

    for (const struct lap_ref *piece = pieces; piece < pieces + count; piece++) {
        if (is_withheld(piece))
            return (struct lap_ref){
                .length = length, .state = piece->state, .reason = piece->reason};
        recycled |= piece->state == LAP_REF_RECYCLED;
        joined.head_size += piece->head_size;
        /* The bytes end with the first piece that is not all there. */
        if (!is_whole(&joined))
            continue;
        joined.size += piece->size;
        if (is_whole(piece)) {
            add_whole(&joined, piece);
        } else {
            joined.state = piece->state;
            joined.reason = piece->reason;
        }
    }
    if (recycled) {
        joined.state = LAP_REF_RECYCLED;
        joined.reason = LAP_REASON_NONE;
        joined.size = 0;
    } else if (is_whole(&joined) && joined.size < length) {
        /* It had more pieces than a record holds. */
        joined.state = LAP_REF_OMITTED;
        joined.reason = LAP_REASON_BUDGET;
    }
    return joined;
}
