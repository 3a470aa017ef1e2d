/*
 * One unit of Intel PT, as libipt's query decoder gives it: branch outcomes, addresses and events.
 *
 * Every address to which the trace sends the flow counts as a mark. The count does not depend on
 * whether the flow is being followed through the code or is only skimmed.
 *
 * Other events only show how far the flow has come. A waypoint names an address that it reached: a
 * PSB does, and the start or end of a transaction. A side effect, such as a write to CR3, shows
 * that the next instruction of that kind ran. libipt's versions word these differently, and this
 * hides it.
 */
#ifndef LAP_HW_PT_QUERY_H
#define LAP_HW_PT_QUERY_H

#include "hw/plan.h"
#include "hw/pt/x86.h"

#include <intel-pt.h>

enum lap_pt_pending {
    LAP_PT_NOTHING,
    LAP_PT_FLOW_EVENT, /* Tracing turns on or off, overflows, or is interrupted. */
    LAP_PT_WAYPOINT,
    LAP_PT_SIDE_EFFECT,
};

/* Zeroed is closed. */
struct lap_pt_query {
    struct pt_query_decoder *libipt;
    const struct lap_hw_recording *recording;
    const struct lap_hw_unit *unit;
    LAP_VEC(uint8_t) joined; /* A unit that lies in several pieces. */

    int status; /* libipt's latest. */
    bool fresh; /* It has just synchronised, at `address`, and that is not yet counted. */
    bool enabled;
    bool has_erratum_bdm64, has_erratum_skd022;

    /* An event that the flow has not yet reached. */
    enum lap_pt_pending pending;
    struct pt_event event;
    uint64_t waypoint;
    enum lap_x86_effect effect;

    uint64_t address; /* Of the latest mark or waypoint. */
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
    LAP_PT_PASSES,   /* A waypoint, which is no mark. */
    LAP_PT_BAD_PACKET,
};

struct pt_config lap_pt_config(const struct lap_hw_recording *recording, const uint8_t *data,
                               size_t size);

/* An opcode, and two that follow the byte 2. */
#define LAP_PT_TRIG 0xd9
#define LAP_PT_CFE 0x13
#define LAP_PT_EVD 0x53

/* The size of a TRIG or Event Trace packet, which libipt knows only from 2.1 or 2.2 on; else 0. */
size_t lap_pt_new_packet_size(const uint8_t *bytes, size_t size);

/* The query may have been open on another unit. False when out of memory. */
bool lap_pt_query_open(struct lap_pt_query *query, const struct lap_hw_recording *recording,
                       const struct lap_hw_unit *unit);
void lap_pt_query_close(struct lap_pt_query *query);

/* Reads pending events up to one that says something about the flow. */
void lap_pt_query_fetch_event(struct lap_pt_query *query);

/* Uses up that event. Returns LAP_PT_END if it gives no address to go on from. */
enum lap_pt_find lap_pt_query_take_event(struct lap_pt_query *query);

/* These give 0 or libipt's error. After -pte_bad_query nothing has changed. */
int lap_pt_query_taken(struct lap_pt_query *query, bool *taken);
int lap_pt_query_target(struct lap_pt_query *query);

/* Passes over what cannot be followed without the code, and over bad packets. */
enum lap_pt_find lap_pt_query_skim(struct lap_pt_query *query);

#endif
