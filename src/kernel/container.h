/*
 * The layout of a trace.dat: where its formats, names and pages are. Version 6 has them one after
 * another; version 7 has sections that options point to, and may compress them.
 */
#ifndef LAP_KERNEL_CONTAINER_H
#define LAP_KERNEL_CONTAINER_H

#include "base/file.h"
#include "kernel/compression.h"
#include "kernel/decoder.h"

#define LAP_DAT_MAX_PAGE_SIZE (1 << 24)
#define LAP_DAT_MAX_STREAMS 65536

enum lap_dat_option {
    LAP_DAT_DONE = 0,
    LAP_DAT_DATE = 1,
    LAP_DAT_BUFFER = 3,
    LAP_DAT_TRACE_CLOCK = 4,
    LAP_DAT_OFFSET = 7,
    LAP_DAT_TIME_SHIFT = 12,
    LAP_DAT_TSC_TO_NS = 14,
    LAP_DAT_HEADER_INFO = 16,
    LAP_DAT_FTRACE_FORMATS = 17,
    LAP_DAT_EVENT_FORMATS = 18,
    LAP_DAT_KALLSYMS = 19,
    LAP_DAT_PRINTK = 20,
    LAP_DAT_CMDLINES = 21,
    LAP_DAT_BUFFER_TEXT = 22,

    /*
     * Ours, and passed over by trace-cmd: a series of u64 from, until; i32 tid, tgid, parent; comm.
     */
    LAP_DAT_TASK_FACTS = 0x4c4c,
    LAP_DAT_SAMPLES = 0x4c4d, /* Ours too: see samples.h. */
};

/* The pages of one CPU of one instance. They may reach past the end of a file that was cut. */
struct lap_dat_part {
    const char *instance; /* NULL for the top one. */
    int32_t cpu;
    uint32_t page_size;
    uint64_t offset, size;
    bool compressed;
};

struct lap_dat_container {
    struct lap_file file;
    struct lap_decoder *decoder; /* Receives the formats and names. */
    bool big_endian;
    uint32_t page_size;
    const struct lap_compression *compression; /* NULL: none. */
    LAP_VEC(struct lap_dat_part) parts;
    LAP_VEC(uint8_t *) sections; /* Those that were unpacked. */

    struct lap_names saved_names;
    LAP_VEC(struct lap_task_fact) facts;
    struct lap_cursor samples; /* In the file or in one of `sections`. */

    /* From the ring's time to the trace's: times multiplier, shifted right, plus offset_ns. */
    uint32_t multiplier, shift;
    uint64_t offset_ns, date_ns;
    bool has_date;
    bool lacks_cpus; /* Whole CPUs may be missing, and with them the births of tasks. */
    bool is_guest;   /* Has corrections towards a host's clock, which are not applied. */
    bool has_text;   /* Has a latency tracer's text, which is not read. */
};

/* `file` and `decoder` are set beforehand. Damage that leaves the pages readable is reported. */
int lap_dat_container_read(struct lap_dat_container *container, struct lap_error *err);
void lap_dat_container_free(struct lap_dat_container *container);

/* Gives a decoder the formats in a perf.data's tracing data, which starts as version 6 does. */
int lap_dat_read_formats(const uint8_t *data, size_t size, struct lap_decoder *decoder,
                         struct lap_error *err);

/* salvage.c: adds the parts from the cursor's place to its end. False when out of memory. */
bool lap_dat_salvage(struct lap_dat_container *container, struct lap_cursor data, bool compressed);

#endif
