#include "hw/pt/query.h"

#define TSC_PERIOD (UINT64_C(1) << 56)

#define HAS_FUP 0x80   /* Of CFE and TRIG. */
#define HAS_COUNT 0x40 /* Of TRIG. */

size_t lap_pt_new_packet_size(const uint8_t *bytes, size_t size)
{
    size_t whole = size < 2                                  ? 0
                   : bytes[0] == LAP_PT_TRIG                 ? (bytes[1] & HAS_COUNT ? 5 : 3)
                   : bytes[0] == 2 && bytes[1] == LAP_PT_CFE ? 4
                   : bytes[0] == 2 && bytes[1] == LAP_PT_EVD ? 11
                                                             : 0;

    return whole <= size ? whole : 0;
}

/*
 * These packets say nothing about the flow, so an older libipt may skip them. It would take a FUP
 * that belongs to one for an interrupt's, though, so such a packet remains an error.
 */
static int skip_new_packet(struct pt_packet_unknown *packet, const struct pt_config *config,
                           const uint8_t *bytes, void *context)
{
    size_t size = lap_pt_new_packet_size(bytes, (size_t)(config->end - bytes));

    (void)packet, (void)context;
    if (!size || (bytes[0] == LAP_PT_TRIG ? bytes[1] & HAS_FUP
                                          : bytes[1] == LAP_PT_CFE && bytes[2] & HAS_FUP))
        return -pte_bad_opc;
    return (int)size;
}

struct pt_config lap_pt_config(const struct lap_hw_recording *recording, const uint8_t *data,
                               size_t size)
{
    const struct lap_pt_cpu *cpu = &recording->pt;
    struct pt_config config = {
        .size = sizeof config,
        .begin = (uint8_t *)data,
        .end = (uint8_t *)data + size,
        .decode.callback = skip_new_packet,
        .cpu = {cpu->intel ? pcv_intel : pcv_unknown, cpu->family, cpu->model, cpu->stepping},
        .cpuid_0x15_eax = cpu->tsc_ctc_denominator,
        .cpuid_0x15_ebx = cpu->tsc_ctc_numerator,
        .mtc_freq = (recording->config & LAP_PT_MTC_PERIOD) >> __builtin_ctz(LAP_PT_MTC_PERIOD),
        .nom_freq = cpu->max_non_turbo_ratio,
    };

    pt_cpu_errata(&config.errata, &config.cpu);
    return config;
}

/* The trace has 56 bits of the counter. The rest are those that bring it nearest the reference. */
static void set_counter(struct lap_pt_query *query, uint64_t low_bits)
{
    uint64_t reference = query->unit->piece->fragment->buffer->reference;
    uint64_t counter = low_bits;

    if (reference > TSC_PERIOD / 2)
        counter += (reference - low_bits + TSC_PERIOD / 2) / TSC_PERIOD * TSC_PERIOD;
    if (counter == query->counter)
        return;
    query->counter = counter;
    if (query->recording->clock.mult)
        query->time = lap_hw_clock_ns(&query->recording->clock, counter);
}

static void update_time(struct lap_pt_query *query)
{
    uint64_t counter;

    if (pt_qry_time(query->libipt, &counter, NULL, NULL) == 0 && counter != query->counter)
        set_counter(query, counter);
}

static void synchronise(struct lap_pt_query *query)
{
    query->address = 0;
    query->status = pt_qry_sync_forward(query->libipt, &query->address);
    query->fresh = query->status >= 0 && !(query->status & pts_ip_suppressed);
    query->enabled = query->fresh;
    query->pending = LAP_PT_NOTHING;
    lap_pt_query_fetch_event(query); /* For the time and the mode that came with the PSB. */
}

static const uint8_t *unit_bytes(struct lap_pt_query *query, const struct lap_hw_unit *unit)
{
    const struct lap_pt_piece *piece = unit->piece;

    if (unit->size <= piece->size - unit->start)
        return piece->data + unit->start;
    if (!LAP_VEC_RESERVE(&query->joined, unit->size))
        return NULL;
    for (size_t done = 0, start = unit->start; done < unit->size; piece++, start = 0) {
        size_t size = LAP_MIN(piece->size - start, unit->size - done);

        memcpy(query->joined.items + done, piece->data + start, size);
        done += size;
    }
    return query->joined.items;
}

/*
 * How much of a trace is left without a packet or a PSB+ that is cut short. libipt 2.0 does not say
 * that the trace ends before those, and the flow would seem to go on.
 */
static size_t whole_packets(const struct pt_config *config)
{
    struct pt_packet_decoder *decoder = pt_pkt_alloc_decoder(config);
    size_t size = (size_t)(config->end - config->begin), start = 0, whole = 0;
    struct pt_packet packet;
    bool in_psb = false;

    for (size_t at = 0; (at = lap_pt_find_psb(config->begin, size, at)) < size;
         at += LAP_PT_PSB_SIZE)
        start = whole = at;

    int status = pt_pkt_sync_set(decoder, start);
    while (status >= 0 && (status = pt_pkt_next(decoder, &packet, sizeof packet)) > 0) {
        start += (size_t)status;
        in_psb = packet.type == ppt_psb ||
                 (in_psb && packet.type != ppt_psbend && packet.type != ppt_ovf);
        whole = in_psb ? whole : start;
    }
    pt_pkt_free_decoder(decoder);
    return status == -pte_eos ? whole : size;
}

bool lap_pt_query_open(struct lap_pt_query *query, const struct lap_hw_recording *recording,
                       const struct lap_hw_unit *unit)
{
    pt_qry_free_decoder(query->libipt);
    *query = (struct lap_pt_query){
        .recording = recording, .unit = unit, .joined = query->joined, .mode = 64, .next_mode = 64};

    const uint8_t *bytes = unit_bytes(query, unit);
    if (!bytes)
        return false;

    struct pt_config config = lap_pt_config(recording, bytes, unit->size);
    if (unit->ends_stream)
        config.end = config.begin + whole_packets(&config);
    query->has_erratum_bdm64 = config.errata.bdm64;
    query->has_erratum_skd022 = config.errata.skd022;
    if (!(query->libipt = pt_qry_alloc_decoder(&config)))
        return false;
    synchronise(query);
    return true;
}

void lap_pt_query_close(struct lap_pt_query *query)
{
    pt_qry_free_decoder(LAP_TAKE(query->libipt));
    LAP_VEC_FREE(&query->joined);
}

static void mark(struct lap_pt_query *query, uint64_t address)
{
    query->address = address;
    query->mode = query->next_mode;
    query->marks++;
}

/* A change of mode comes before the branch that makes it, but after the start of tracing. */
static void change_mode(struct lap_pt_query *query, const struct pt_event *event)
{
    enum pt_exec_mode mode = event->variant.exec_mode.mode;

    query->next_mode = mode == ptem_16bit ? 16 : mode == ptem_32bit ? 32 : 64;
    if (event->status_update || event->variant.exec_mode.ip == query->address)
        query->mode = query->next_mode;
}

static void note_waypoint(struct lap_pt_query *query, uint64_t address)
{
    if (query->event.ip_suppressed || !(query->enabled || query->event.status_update))
        return;
    query->enabled = true;
    query->pending = LAP_PT_WAYPOINT;
    query->waypoint = address;
}

static void note_side_effect(struct lap_pt_query *query, enum lap_x86_effect effect)
{
    if (!query->enabled || query->event.status_update)
        return;
    query->pending = LAP_PT_SIDE_EFFECT;
    query->effect = effect;
}

/*
 * A PSB+ gives status updates. Its address is that of the mode's in libipt 2.0; from 2.1 on, one
 * that says "enabled" comes first.
 */
static void sort_event(struct lap_pt_query *query, const struct pt_event *event)
{
    switch (event->type) {
    case ptev_enabled:
        if (event->status_update)
            return note_waypoint(query, event->variant.enabled.ip);
        query->pending = LAP_PT_FLOW_EVENT;
        return;
    case ptev_disabled:
    case ptev_async_disabled:
    case ptev_async_branch:
    case ptev_overflow:
        query->pending = event->status_update ? LAP_PT_NOTHING : LAP_PT_FLOW_EVENT;
        return;
    case ptev_exec_mode:
        change_mode(query, event);
        if (event->status_update)
            note_waypoint(query, event->variant.exec_mode.ip);
        return;
    case ptev_tsx:
        return note_waypoint(query, event->variant.tsx.ip);
    case ptev_exstop:
        return note_waypoint(query, event->variant.exstop.ip);
    case ptev_mwait:
        return note_waypoint(query, event->variant.mwait.ip);
    case ptev_paging:
        return note_side_effect(query, LAP_X86_WRITES_CR3);
    case ptev_vmcs:
        return note_side_effect(query, LAP_X86_LOADS_VMCS);
    case ptev_ptwrite:
        return note_side_effect(query, LAP_X86_PTWRITE);
    default:
        return;
    }
}

void lap_pt_query_fetch_event(struct lap_pt_query *query)
{
    while (!query->pending && query->status >= 0 && query->status & pts_event_pending) {
        query->status = pt_qry_event(query->libipt, &query->event, sizeof query->event);
        if (query->status < 0)
            return;
        if (query->event.status_update && query->event.has_tsc)
            set_counter(query, query->event.tsc);
        sort_event(query, &query->event);
    }
}

enum lap_pt_find lap_pt_query_take_event(struct lap_pt_query *query)
{
    const struct pt_event *event = &query->event;
    enum lap_pt_pending kind = query->pending;

    query->pending = LAP_PT_NOTHING;
    if (event->has_tsc)
        set_counter(query, event->tsc);
    if (kind == LAP_PT_WAYPOINT) {
        query->address = query->waypoint;
        return LAP_PT_PASSES;
    }
    switch (event->type) {
    case ptev_enabled:
        query->enabled = true;
        mark(query, event->variant.enabled.ip);
        return LAP_PT_START;
    case ptev_async_branch:
        mark(query, event->ip_suppressed ? 0 : event->variant.async_branch.to);
        return LAP_PT_BRANCH;
    case ptev_overflow:
        query->enabled = !event->ip_suppressed;
        mark(query, event->ip_suppressed ? 0 : event->variant.overflow.ip);
        return LAP_PT_OVERFLOW;
    default:
        query->enabled &= kind == LAP_PT_SIDE_EFFECT;
        return LAP_PT_END;
    }
}

static int answered(struct lap_pt_query *query, int status)
{
    if (status != -pte_bad_query)
        query->status = status;
    if (status < 0)
        return status;
    update_time(query);
    return 0;
}

int lap_pt_query_taken(struct lap_pt_query *query, bool *taken)
{
    int outcome = 0, status = pt_qry_cond_branch(query->libipt, &outcome);

    *taken = outcome;
    return answered(query, status);
}

int lap_pt_query_target(struct lap_pt_query *query)
{
    uint64_t address = 0;
    int status = answered(query, pt_qry_indirect_branch(query->libipt, &address));

    if (status == 0)
        mark(query, address);
    return status;
}

enum lap_pt_find lap_pt_query_skim(struct lap_pt_query *query)
{
    bool taken;

    if (query->fresh) {
        query->fresh = false;
        mark(query, query->address);
        return LAP_PT_START;
    }
    for (;;) {
        lap_pt_query_fetch_event(query);
        if (query->pending) {
            enum lap_pt_find found = lap_pt_query_take_event(query);

            if (found != LAP_PT_END)
                return found;
        } else if (query->status == -pte_eos) {
            return LAP_PT_END;
        } else if (query->status < 0) {
            synchronise(query);
            return LAP_PT_BAD_PACKET;
        } else if (lap_pt_query_taken(query, &taken) == -pte_bad_query) {
            int status = lap_pt_query_target(query);

            if (status == 0)
                return LAP_PT_BRANCH;
            query->status = status;
        }
    }
}
