#include "base/compress.h"

#include <errno.h>
#include <zstd.h>

int lap_compressor_open(struct lap_compressor *compressor, struct lap_out *out,
                        struct lap_error *err)
{
    *compressor = (struct lap_compressor){ZSTD_createCCtx(), out};
    if (!compressor->context)
        return lap_fail_memory(err);
    ZSTD_CCtx_setParameter(compressor->context, ZSTD_c_checksumFlag, 1);
    return 0;
}

static void compress(struct lap_compressor *compressor, ZSTD_inBuffer input, ZSTD_EndDirective mode)
{
    struct lap_out *out = compressor->out;

    while (!out->error) {
        char *room = lap_out_room(out, LAP_OUT_ROOM);
        ZSTD_outBuffer output = {room, out->capacity - out->used, 0};
        size_t pending = ZSTD_compressStream2(compressor->context, &output, &input, mode);

        if (ZSTD_isError(pending))
            out->error = ENOMEM; /* With fixed parameters nothing else can fail. */
        lap_out_advance(out, room + output.pos);
        compressor->written += output.pos;
        if (mode == ZSTD_e_end ? pending == 0 : input.pos == input.size)
            break;
    }
}

void lap_compressor_write(struct lap_compressor *compressor, const void *data, size_t size)
{
    compress(compressor, (ZSTD_inBuffer){data, size, 0}, ZSTD_e_continue);
}

void lap_compressor_end_frame(struct lap_compressor *compressor)
{
    compress(compressor, (ZSTD_inBuffer){0}, ZSTD_e_end);
}

void lap_compressor_close(struct lap_compressor *compressor)
{
    ZSTD_freeCCtx(compressor->context);
    *compressor = (struct lap_compressor){0};
}
