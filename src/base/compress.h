/* Compresses with zstd on the way to a lap_out. Built only with the `pack` feature. */
#ifndef LAP_BASE_COMPRESS_H
#define LAP_BASE_COMPRESS_H

#include "base/out.h"

struct lap_compressor {
    struct ZSTD_CCtx_s *context;
    struct lap_out *out; /* Borrowed. A failure is kept in its `error`. */
    uint64_t written;
};

int lap_compressor_open(struct lap_compressor *compressor, struct lap_out *out,
                        struct lap_error *err);
void lap_compressor_write(struct lap_compressor *compressor, const void *data, size_t size);

/* Ends a frame with its checksum. Later writes start another. */
void lap_compressor_end_frame(struct lap_compressor *compressor);

/* Accepts a zeroed struct. */
void lap_compressor_close(struct lap_compressor *compressor);

#endif
