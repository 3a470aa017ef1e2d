#include "hw/coresight/tree.h"
#include "views/hw/packets.h"

#include <inttypes.h>

#define FEED_SIZE 65536

struct lap_etm_lister {
    struct lap_etm_tree tree;
    struct lap_out *out;
    struct lap_packet_count *count;
};

static bool is_bad(const ocsd_etmv4_i_pkt *packet)
{
    return packet->type >= ETM4_PKT_I_BAD_SEQUENCE && packet->type <= ETM4_PKT_I_RESERVED_CFG;
}

static ocsd_datapath_resp_t on_packet(const void *context, ocsd_datapath_op_t operation,
                                      ocsd_trc_index_t offset, const void *packet)
{
    const struct lap_etm_channel *channel = context;
    struct lap_etm_lister *lister = LAP_CONTAINER(channel->tree, struct lap_etm_lister, tree);
    char text[1024];

    if (operation != OCSD_OP_DATA)
        return OCSD_RESP_CONT;

    uint64_t index = lister->tree.fragment->offset + offset;
    lister->count->packets++;
    if (is_bad(packet))
        lap_packet_count_error(lister->count, index);
    if (lister->out && ocsd_pkt_str(OCSD_PROTOCOL_ETMV4I, packet, text, sizeof text) == OCSD_OK)
        lap_out_format(lister->out, "\tIdx:%" PRIu64 "; ID:%x;\t%s\n", index,
                       (unsigned)(channel - lister->tree.channels), text);
    return OCSD_RESP_CONT;
}

int lap_etm_list_packets(struct lap_etm_lister **kept, const struct lap_hw_recording *recording,
                         const struct lap_hw_fragment *fragment, struct lap_out *out,
                         struct lap_packet_count *count, struct lap_error *err)
{
    if (!*kept && !(*kept = calloc(1, sizeof **kept)))
        return lap_fail_memory(err);

    struct lap_etm_lister *lister = *kept;
    struct lap_etm_tree *tree = &lister->tree;
    enum lap_etm_progress progress;

    tree->recording = recording;
    tree->on_packet = on_packet;
    lister->out = out;
    lister->count = count;

    int status = lap_etm_tree_start(tree, fragment, NULL, err);
    if (status < 0)
        return status;
    while (!(out && out->error) && (progress = lap_etm_tree_feed(tree, FEED_SIZE)) != LAP_ETM_END)
        if (progress == LAP_ETM_FAULT)
            lap_packet_count_error(count, fragment->offset + tree->position);
    if (tree->position < fragment->size && out)
        lap_out_format(out, ". ... %zu bytes of an unfinished frame\n",
                       fragment->size - tree->position);
    return 0;
}

void lap_etm_lister_close(struct lap_etm_lister *lister)
{
    if (lister)
        lap_etm_tree_close(&lister->tree);
    free(lister);
}
