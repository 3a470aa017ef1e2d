#include "hw/coresight/tree.h"

#include "base/macros.h"

#include <pthread.h>

/* Raw trace has no ID, but OpenCSD wants a valid one. */
#define RAW_ID 0x10

/* OpenCSD keeps its trees and its last errors in globals. */
static pthread_mutex_t library_lock = PTHREAD_MUTEX_INITIALIZER;

static const struct lap_etm_unit *unit_of_cpu(const struct lap_hw_recording *recording, int32_t cpu)
{
    LAP_VEC_FOR (unit, &recording->etm_units)
        if (unit->cpu == cpu)
            return unit;
    return NULL;
}

static uint8_t id_of(const struct lap_etm_unit *unit)
{
    return OCSD_IS_VALID_CS_SRC_ID(unit->traceidr) ? (uint8_t)unit->traceidr : 0;
}

/* A buffer labelled with one CPU holds the trace of all that share its sink. */
static void choose_units(const struct lap_hw_recording *recording,
                         const struct lap_hw_fragment *fragment, const struct lap_etm_unit *only,
                         const struct lap_etm_unit **chosen)
{
    const struct lap_etm_unit *own =
        only ? only : unit_of_cpu(recording, lap_hw_fragment_cpu(fragment));

    if (fragment->flags & LAP_AUX_RAW) {
        own = own ? own : recording->etm_units.items;
        if (own)
            chosen[id_of(own) ? id_of(own) : RAW_ID] = own;
        return;
    }
    for (size_t i = 0; !only && i < recording->etm_units.count; i++) {
        const struct lap_etm_unit *unit = &recording->etm_units.items[i];
        bool other_sink = own && own->has_sink && unit->has_sink && own->sink != unit->sink;

        if (!other_sink && (!chosen[id_of(unit)] || unit->announced))
            chosen[id_of(unit)] = unit;
    }
    if (own && (own->announced || !chosen[id_of(own)] || !chosen[id_of(own)]->announced))
        chosen[id_of(own)] = own;
    chosen[0] = NULL;
}

static ocsd_err_t add_decoder(struct lap_etm_tree *tree, uint8_t id)
{
    const struct lap_etm_unit *unit = tree->channels[id].unit;
    bool later_than_4_3 = (unit->idr1 >> 4 & 0xf) >= 4; /* Those know more branch instructions. */
    int flags = tree->on_packet ? OCSD_CREATE_FLG_PACKET_PROC : OCSD_CREATE_FLG_FULL_DECODER;
    ocsd_ete_cfg ete = {
        unit->idr0,    unit->idr1, unit->idr2, unit->idr8,      unit->devarch,
        unit->configr, id,         ARCH_AA64,  profile_CortexA,
    };
    ocsd_etmv4_cfg etm = {
        .reg_idr0 = unit->idr0,
        .reg_idr1 = unit->idr1,
        .reg_idr2 = unit->idr2,
        .reg_idr8 = unit->idr8,
        .reg_configr = unit->configr,
        .reg_traceidr = id,
        .arch_ver = later_than_4_3 ? ARCH_AA64 : ARCH_V8,
        .core_prof = profile_CortexA,
    };
    unsigned char channel;

    /*
     * OpenCSD 1.3 cannot call back with ETE's packets. Its ETMv4 code is what decodes them, though,
     * when given ETE's version: 5.x, which an ETE unit has in another register.
     */
    if (unit->ete)
        etm.reg_idr1 = (unit->devarch >> 12 & 0xf) << 8 | (unit->devarch >> 16 & 0xf) << 4;

    ocsd_err_t status =
        unit->ete && !tree->on_packet
            ? ocsd_dt_create_decoder(tree->handle, OCSD_BUILTIN_DCD_ETE, flags, &ete, &channel)
            : ocsd_dt_create_decoder(tree->handle, OCSD_BUILTIN_DCD_ETMV4I, flags, &etm, &channel);

    if (status != OCSD_OK || !tree->on_packet)
        return status;
    return ocsd_dt_attach_packet_callback(tree->handle, tree->raw ? 0 : channel,
                                          OCSD_C_API_CB_PKT_SINK, (void *)tree->on_packet,
                                          &tree->channels[id]);
}

static void destroy(struct lap_etm_tree *tree)
{
    if (tree->handle)
        ocsd_destroy_dcd_tree(LAP_TAKE(tree->handle));
}

static ocsd_err_t build(struct lap_etm_tree *tree)
{
    ocsd_err_t status = OCSD_OK;

    destroy(tree);
    tree->handle =
        ocsd_create_dcd_tree(tree->raw ? OCSD_TRC_SRC_SINGLE : OCSD_TRC_SRC_FRAME_FORMATTED,
                             OCSD_DFRMTR_FRAME_MEM_ALIGN | OCSD_DFRMTR_RESET_ON_4X_FSYNC);
    if (!tree->handle)
        return OCSD_ERR_MEM;
    for (uint8_t id = 0; id < LAP_ETM_IDS && status == OCSD_OK; id++)
        if (tree->channels[id].unit)
            status = add_decoder(tree, id);
    if (status == OCSD_OK && tree->on_element)
        status = ocsd_dt_set_gen_elem_outfn(tree->handle, tree->on_element, tree);
    if (status == OCSD_OK && tree->read_code)
        status = ocsd_dt_add_callback_mem_acc(tree->handle, 0, UINT64_MAX, OCSD_MEM_SPACE_ANY,
                                              tree->read_code, tree);
    if (status != OCSD_OK)
        destroy(tree);
    return status;
}

static void signal_tree(struct lap_etm_tree *tree, ocsd_datapath_op_t operation)
{
    ocsd_dt_process_data(tree->handle, operation, 0, 0, NULL, NULL);
}

int lap_etm_tree_start(struct lap_etm_tree *tree, const struct lap_hw_fragment *fragment,
                       const struct lap_etm_unit *only, struct lap_error *err)
{
    const struct lap_etm_unit *chosen[LAP_ETM_IDS] = {0};
    bool raw = fragment->flags & LAP_AUX_RAW, same = tree->handle && tree->raw == raw;
    ocsd_err_t status = OCSD_OK;
    char reason[256];

    choose_units(tree->recording, fragment, only, chosen);
    for (size_t id = 0; id < LAP_ETM_IDS; id++) {
        same &= tree->channels[id].unit == chosen[id];
        tree->channels[id] = (struct lap_etm_channel){tree, chosen[id]};
    }
    tree->raw = raw;
    tree->fragment = fragment;
    tree->position = 0;

    pthread_mutex_lock(&library_lock);
    if (same)
        signal_tree(tree, OCSD_OP_RESET);
    else
        status = build(tree);
    pthread_mutex_unlock(&library_lock);
    if (status == OCSD_OK)
        return 0;
    ocsd_err_str(status, reason, sizeof reason);
    return lap_fail(err, LAP_UNSUPPORTED, fragment->buffer->file_offset,
                    "OpenCSD refuses the trace unit's configuration: %s", reason);
}

enum lap_etm_progress lap_etm_tree_feed(struct lap_etm_tree *tree, size_t size)
{
    size_t left = tree->fragment->size - tree->position;
    uint32_t used = 0;

    size = LAP_MIN(size, tree->raw ? left : left - left % LAP_ETM_FRAME_SIZE);
    if (!size)
        return LAP_ETM_END;
    pthread_mutex_lock(&library_lock);

    ocsd_datapath_resp_t answer =
        ocsd_dt_process_data(tree->handle, OCSD_OP_DATA, (ocsd_trc_index_t)tree->position,
                             (uint32_t)size, tree->fragment->data + tree->position, &used);
    bool fault = !OCSD_DATA_RESP_IS_CONT(answer) || !used;
    if (fault)
        signal_tree(tree, OCSD_OP_RESET);
    pthread_mutex_unlock(&library_lock);
    tree->position +=
        LAP_MIN(size, LAP_ROUND_UP(LAP_MAX(used, 1), tree->raw ? 1 : LAP_ETM_FRAME_SIZE));
    return fault ? LAP_ETM_FAULT : LAP_ETM_MORE;
}

void lap_etm_tree_flush(struct lap_etm_tree *tree)
{
    pthread_mutex_lock(&library_lock);
    signal_tree(tree, OCSD_OP_EOT);
    pthread_mutex_unlock(&library_lock);
}

void lap_etm_tree_close(struct lap_etm_tree *tree)
{
    pthread_mutex_lock(&library_lock);
    destroy(tree);
    pthread_mutex_unlock(&library_lock);
}

const struct lap_etm_unit *lap_etm_tree_unit(const struct lap_etm_tree *tree, uint8_t id)
{
    return id < LAP_ETM_IDS ? tree->channels[id].unit : NULL;
}
