/*
 * OpenCSD's decode tree for one fragment after another: it takes frames apart and decodes packets.
 */
#ifndef LAP_HW_CORESIGHT_TREE_H
#define LAP_HW_CORESIGHT_TREE_H

#include "hw/fragments.h"

#include <opencsd/c_api/opencsd_c_api.h>

#define LAP_ETM_IDS 0x70
#define LAP_ETM_FRAME_SIZE 16

struct lap_etm_tree;

/* What a tree's callbacks get as their context. */
struct lap_etm_channel {
    struct lap_etm_tree *tree;
    const struct lap_etm_unit *unit; /* NULL if the ID is not in use. */
};

/* Set `recording` and either `on_packet` or the other two callbacks, and zero the rest. */
struct lap_etm_tree {
    const struct lap_hw_recording *recording;
    FnDefPktDataIn on_packet; /* Its context is a channel. */
    FnTraceElemIn on_element; /* Its context is the tree, as is that of read_code. */
    Fn_MemAcc_CB read_code;

    dcd_tree_handle_t handle;
    bool raw;
    struct lap_etm_channel channels[LAP_ETM_IDS];
    const struct lap_hw_fragment *fragment;
    size_t position;
};

/* Resets the tree for a fragment: for all that may be in it, or `only` for one unit's trace. */
int lap_etm_tree_start(struct lap_etm_tree *tree, const struct lap_hw_fragment *fragment,
                       const struct lap_etm_unit *only, struct lap_error *err);

enum lap_etm_progress {
    LAP_ETM_END,
    LAP_ETM_MORE,
    LAP_ETM_FAULT, /* Decoding had to start afresh. */
};

/* Decodes up to `size` more bytes, a multiple of the frame size, and makes the callbacks. */
enum lap_etm_progress lap_etm_tree_feed(struct lap_etm_tree *tree, size_t size);

/* Brings out the elements that were waiting for more trace. */
void lap_etm_tree_flush(struct lap_etm_tree *tree);
void lap_etm_tree_close(struct lap_etm_tree *tree);

/* The unit that an element came from. */
const struct lap_etm_unit *lap_etm_tree_unit(const struct lap_etm_tree *tree, uint8_t id);

#endif
