/*
 * One unit of Intel PT, as libipt's query decoder gives it: branch outcomes, addresses and events.
 *
 * Every address that is taken from the trace counts as a mark. The count does not depend on whether
 * the flow is being followed through the code or is only skimmed.
 */
#ifndef LAP_HW_PT_QUERY_H
#define LAP_HW_PT_QUERY_H

#include "hw/plan.h"

#include <intel-pt.h>

/* Zeroed is closed. */
struct lap_pt_query {
    struct pt_query_decoder *libipt;
    const struct lap_hw_recording *recording;
    const struct lap_hw_unit *unit;
    LAP_VEC(uint8_t) joined; /* A unit that lies in several pieces. */

    int status; /* libipt's latest. */
    bool fresh; /* It has just synchronised, at `address`, and that is not yet counted. */
    bool has_event;
    struct pt_event event; /* One that changes the flow, and that the flow has not yet reached. */

    uint64_t address; /* Of the latest mark. */
    uint64_t marks;
    uint64_t counter, time;
    unsigned mode, next_mode; /* 16, 32 or 64. */
};

/* What lap_pt_query_skim() comes to. */
enum lap_pt_find {
    LAP_PT_END,
    LAP_PT_BRANCH,   /* A mark: a branch's target. */
    LAP_PT_START,    /* A mark: tracing is on, from here. */
    LAP_PT_OVERFLOW, /* A mark, with address 0 if tracing is off. */
    LAP_PT_BAD_PACKET,
};

struct pt_config lap_pt_config(const struct lap_hw_recording *recording, const uint8_t *data,
                               size_t size);

/* The query may have been open on another unit. False when out of memory. */
bool lap_pt_query_open(struct lap_pt_query *query, const struct lap_hw_recording *recording,
                       const struct lap_hw_unit *unit);
void lap_pt_query_close(struct lap_pt_query *query);

/* Reads pending events up to one that changes the flow. */
void lap_pt_query_fetch_event(struct lap_pt_query *query);

/* Uses up that event. Returns LAP_PT_END if it only turns tracing off. */
enum lap_pt_find lap_pt_query_take_event(struct lap_pt_query *query);

/* These give 0 or libipt's error. After -pte_bad_query nothing has changed. */
int lap_pt_query_taken(struct lap_pt_query *query, bool *taken);
int lap_pt_query_target(struct lap_pt_query *query);

/* Passes over what cannot be followed without the code, and over bad packets. */
enum lap_pt_find lap_pt_query_skim(struct lap_pt_query *query);

#endif
