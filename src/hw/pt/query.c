#include "hw/pt/query.h"

#define TSC_PERIOD (UINT64_C(1) << 56)

struct pt_config lap_pt_config(const struct lap_hw_recording *recording, const uint8_t *data,
                               size_t size)
{
    const struct lap_pt_cpu *cpu = &recording->pt;
    struct pt_config config = {
        .size = sizeof config,
        .begin = (uint8_t *)data,
        .end = (uint8_t *)data + size,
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
    query->has_event = false;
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

void lap_pt_query_fetch_event(struct lap_pt_query *query)
{
    while (!query->has_event && query->status >= 0 && query->status & pts_event_pending) {
        query->status = pt_qry_event(query->libipt, &query->event, sizeof query->event);
        if (query->status < 0)
            return;
        if (query->event.status_update && query->event.has_tsc)
            set_counter(query, query->event.tsc);
        switch (query->event.type) {
        case ptev_enabled:
        case ptev_disabled:
        case ptev_async_disabled:
        case ptev_async_branch:
        case ptev_overflow:
            query->has_event = true;
            break;
        case ptev_exec_mode:
            change_mode(query, &query->event);
            break;
        default:
            break;
        }
    }
}

enum lap_pt_find lap_pt_query_take_event(struct lap_pt_query *query)
{
    const struct pt_event *event = &query->event;

    query->has_event = false;
    if (event->has_tsc)
        set_counter(query, event->tsc);
    switch (event->type) {
    case ptev_enabled:
        mark(query, event->variant.enabled.ip);
        return LAP_PT_START;
    case ptev_async_branch:
        mark(query, event->ip_suppressed ? 0 : event->variant.async_branch.to);
        return LAP_PT_BRANCH;
    case ptev_overflow:
        mark(query, event->ip_suppressed ? 0 : event->variant.overflow.ip);
        return LAP_PT_OVERFLOW;
    default:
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
        if (query->has_event) {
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
