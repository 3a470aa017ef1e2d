/* The state of a reference that is made of pieces, such as a chain of mbufs, from theirs. */
#include "dump/state.h"

static bool is_whole(const struct lap_ref *ref)
{
    return ref->state <= LAP_STATE_UNVERIFIED;
}

static void take_state(struct lap_ref *joined, const struct lap_ref *piece)
{
    joined->state = piece->state;
    joined->reason = piece->reason;
}

void lap_pieces_add(struct lap_ref *joined, const struct lap_ref *piece, bool has_head)
{
    if (lap_ref_is_withheld(joined))
        return;
    if (lap_ref_is_withheld(piece) || piece->state == LAP_STATE_RECYCLED) {
        take_state(joined, piece);
        joined->size = 0;
    }
    /* The bytes end with the first piece that is not all there. */
    if (!is_whole(joined))
        return;
    joined->size += piece->size;
    if (!is_whole(piece) || piece->state == LAP_STATE_CHANGED)
        take_state(joined, piece);
    else if (piece->state != LAP_STATE_INTACT && joined->state != LAP_STATE_CHANGED)
        joined->state = has_head ? LAP_STATE_HEAD_INTACT : LAP_STATE_UNVERIFIED;
}
