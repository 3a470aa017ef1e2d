/*
 * libipt does not export its instruction decoder. It runs it, though, on the first instruction of
 * any trace, so each mode has a tiny trace that starts at a made-up address.
 */
#include "hw/pt/x86.h"

#include "base/macros.h"

#include <intel-pt.h>
#include <stdlib.h>

#define PSB 2, 0x82, 2, 0x82, 2, 0x82, 2, 0x82, 2, 0x82, 2, 0x82, 2, 0x82, 2, 0x82
#define MODE_EXEC(bits) 0x99, bits
#define FUP_0x1000 0x7d, 0, 0x10, 0, 0, 0, 0
#define PSBEND 2, 0x23
#define TNT 4
#define TRACE(bits)                                                                                \
    {                                                                                              \
        PSB, MODE_EXEC(bits), FUP_0x1000, PSBEND, TNT                                              \
    }

/* For 16, 32 and 64 bits. */
static const uint8_t traces[3][28] = {TRACE(0), TRACE(2), TRACE(1)};

struct lap_x86_decoder {
    struct pt_insn_decoder *libipt;
    const uint8_t *code; /* NULL once libipt has read it. */
    size_t size;
};

static int read_code(uint8_t *buffer, size_t size, const struct pt_asid *space, uint64_t address,
                     void *context)
{
    struct lap_x86_decoder *decoder = context;

    (void)space, (void)address;
    if (!decoder->code)
        return -pte_nomap;
    size = LAP_MIN(size, decoder->size);
    memcpy(buffer, decoder->code, size);
    decoder->code = NULL;
    return (int)size;
}

struct lap_x86_decoder *lap_x86_decoder_new(void)
{
    struct lap_x86_decoder *decoder = calloc(1, sizeof *decoder);
    struct pt_config config = {
        .size = sizeof config,
        .begin = (uint8_t *)traces,
        .end = (uint8_t *)traces + sizeof traces,
    };

    if (!decoder || !(decoder->libipt = pt_insn_alloc_decoder(&config))) {
        free(decoder);
        return NULL;
    }
    pt_image_set_callback(pt_insn_get_image(decoder->libipt), read_code, decoder);
    return decoder;
}

void lap_x86_decoder_free(struct lap_x86_decoder *decoder)
{
    if (decoder)
        pt_insn_free_decoder(decoder->libipt);
    free(decoder);
}

static enum lap_hw_branch branch_of(enum pt_insn_class class)
{
    switch (class) {
    case ptic_cond_jump:
        return LAP_BRANCH_CONDITIONAL;
    case ptic_jump:
        return LAP_BRANCH_JUMP;
    case ptic_call:
        return LAP_BRANCH_CALL;
    case ptic_return:
        return LAP_BRANCH_RETURN;
    case ptic_far_call:
    case ptic_far_return:
    case ptic_far_jump:
        return LAP_BRANCH_FAR;
    default:
        return LAP_BRANCH_NONE;
    }
}

static bool is_prefix(uint8_t byte)
{
    static const uint8_t legacy[] = {0x26, 0x2e, 0x36, 0x3e, 0x64, 0x65,
                                     0x66, 0x67, 0xf0, 0xf2, 0xf3};

    return (byte & 0xf0) == 0x40 || memchr(legacy, byte, sizeof legacy);
}

/* A near jump or call is indirect if its opcode is 0xff; else a displacement follows the opcode. */
static void find_target(unsigned mode, uint64_t address, const uint8_t *code,
                        struct lap_x86_instruction *instruction)
{
    size_t at = 0;

    while (at + 1 < instruction->size && is_prefix(code[at]))
        at++;
    if (code[at] == 0xff)
        return;
    at += code[at] == 0x0f ? 2 : 1;
    if (at >= instruction->size || instruction->size - at > 4)
        return;

    uint64_t displacement = 0, sign = UINT64_C(1) << (8 * (instruction->size - at) - 1);
    memcpy(&displacement, code + at, instruction->size - at);
    instruction->direct = true;
    instruction->target = address + instruction->size + (displacement ^ sign) - sign;
    if (mode != 64)
        instruction->target &= UINT32_MAX;
}

bool lap_x86_decode(struct lap_x86_decoder *decoder, unsigned mode, uint64_t address,
                    const uint8_t *code, size_t size, struct lap_x86_instruction *out)
{
    int status = pt_insn_sync_set(decoder->libipt, mode / 32 * sizeof traces[0]);
    struct pt_insn decoded = {.iclass = ptic_error};
    struct pt_event event;

    while (status >= 0 && status & pts_event_pending)
        status = pt_insn_event(decoder->libipt, &event, sizeof event);
    decoder->code = size ? code : NULL;
    decoder->size = size;

    /* The status is about the step after the instruction, for which the trace is too short. */
    pt_insn_next(decoder->libipt, &decoded, sizeof decoded);
    if (decoded.iclass == ptic_error || !decoded.size || decoded.size > size)
        return false;
    *out = (struct lap_x86_instruction){.branch = branch_of(decoded.iclass), .size = decoded.size};
    if (out->branch == LAP_BRANCH_CONDITIONAL || out->branch == LAP_BRANCH_JUMP ||
        out->branch == LAP_BRANCH_CALL)
        find_target(mode, address, code, out);
    return true;
}
