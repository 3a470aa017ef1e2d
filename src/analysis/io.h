/* From the events of `--record io`: each thread's last input, and the program's last words. */
#ifndef LAP_ANALYSIS_IO_H
#define LAP_ANALYSIS_IO_H

#include "analysis/report.h"

enum {
    LAP_LAST_LINES = 16,
    LAP_LONGEST_LINE = 1024,
};

/* One read, or several short ones in a row that are parts of one line or request. */
struct lap_last_input {
    size_t reads; /* 0 if there was none. */
    int32_t tid, fd;
    int64_t time_ns; /* Of the last. */
    uint64_t caller;
    uint64_t length; /* Of all of them. `bytes` are its start, as far as the dump has it. */
    LAP_VEC(uint8_t) bytes;
    char file[256];
    bool is_decrypted;
    bool is_answered; /* Something has since been written to the descriptor. */
};

struct lap_last_line {
    int32_t tid;
    int64_t time_ns;
    bool is_syslog;
    size_t size;
    char text[LAP_LONGEST_LINE + 1];
};

/* The part's state. Its state for each thread is a struct lap_last_input. */
struct lap_io_summary {
    /* The failing thread's, or if it read nothing the latest of any thread. NULL if none. */
    const struct lap_last_input *input;
    /* If that was not from a socket, the last that was; else NULL. */
    const struct lap_last_input *request;

    struct lap_last_input last_request;
    struct lap_last_line lines[LAP_LAST_LINES], unfinished;
    size_t line_total;
};

extern const struct lap_analysis lap_io_analysis;

static inline size_t lap_last_line_count(const struct lap_io_summary *io)
{
    return io->line_total < LAP_LAST_LINES ? io->line_total : LAP_LAST_LINES;
}

/* Oldest first. */
static inline const struct lap_last_line *lap_last_line_at(const struct lap_io_summary *io,
                                                           size_t index)
{
    return &io->lines[(io->line_total - lap_last_line_count(io) + index) % LAP_LAST_LINES];
}

#endif
