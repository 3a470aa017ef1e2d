/* Writes a trace.dat of version 6, which every release of trace-cmd and KernelShark reads. */
#ifndef LAP_CAPTURE_DAT_WRITE_H
#define LAP_CAPTURE_DAT_WRITE_H

#include "kernel/instance.h"
#include "kernel/proc.h"

struct lap_dat_pages {
    int32_t cpu;
    LAP_VEC(uint8_t) bytes; /* Whole pages, oldest first. */
};

struct lap_dat_contents {
    struct lap_text header_page, header_event;
    size_t page_size;
    const struct lap_instance_event *events;
    size_t event_count;
    const struct lap_dat_pages *cpus; /* In ascending order. */
    size_t cpu_count;
    const lap_fact_list *facts;
    struct lap_text samples; /* See kernel/samples.h. */
    int64_t clock_offset_ns; /* Added to the times in the pages. */
};

/* The file must be new. */
int lap_dat_write(const char *path, const struct lap_dat_contents *contents, struct lap_error *err);

#endif
