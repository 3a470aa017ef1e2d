/* Takes all memory contents out of a dump. Built only with the `pack` feature. */
#ifndef LAP_PACK_SCRUB_H
#define LAP_PACK_SCRUB_H

#include "arch/arch.h"
#include "pack/pack.h"

/* A thread's backtrace, which takes the place of its stack. */
struct lap_scrub_backtrace {
    int32_t tid;
    const uint64_t *frames;
    uint16_t depth;
    bool cut;
};

struct lap_scrub_options {
    enum lap_arch arch;
    const struct lap_scrub_backtrace *backtraces;
    size_t backtrace_count;
    struct lap_problems *problems;
};

/*
 * Rewrites the files of lap_pack_collect(). It errs on the side of secrecy: a file, a packet or a
 * field that it does not understand is left out, and that is reported and recorded in the dump.
 */
int lap_pack_scrub(struct lap_unpacked *files, const struct lap_scrub_options *options,
                   struct lap_error *err);

#endif
