/* Zydis decodes the instructions. Those that are newer than Zydis 4.0 are recognised here. */
#include "hw/pt/x86.h"

#include "hw/sites.h"

#include <Zydis/Zydis.h>

#define LONGEST ZYDIS_MAX_INSTRUCTION_LENGTH

/* APX's prefix, which has a second byte. One bit of that stands for the escape byte 0x0f. */
#define REX2 0xd5
#define REX2_ESCAPES 0x80
#define REX 0x40

static enum lap_hw_branch branch_of(const ZydisDecodedInstruction *decoded)
{
    bool far = decoded->meta.branch_type == ZYDIS_BRANCH_TYPE_FAR;

    switch (decoded->mnemonic) {
    case ZYDIS_MNEMONIC_JMP:
        return far ? LAP_BRANCH_FAR : LAP_BRANCH_JUMP;
    case ZYDIS_MNEMONIC_CALL:
        return far ? LAP_BRANCH_FAR : LAP_BRANCH_CALL;
    case ZYDIS_MNEMONIC_RET:
        return far ? LAP_BRANCH_FAR : LAP_BRANCH_RETURN;
    case ZYDIS_MNEMONIC_INT:
    case ZYDIS_MNEMONIC_INT1:
    case ZYDIS_MNEMONIC_INT3:
    case ZYDIS_MNEMONIC_INTO:
    case ZYDIS_MNEMONIC_IRET:
    case ZYDIS_MNEMONIC_IRETD:
    case ZYDIS_MNEMONIC_IRETQ:
    case ZYDIS_MNEMONIC_UIRET:
    case ZYDIS_MNEMONIC_SYSCALL:
    case ZYDIS_MNEMONIC_SYSENTER:
    case ZYDIS_MNEMONIC_SYSEXIT:
    case ZYDIS_MNEMONIC_SYSRET:
    case ZYDIS_MNEMONIC_VMCALL:
    case ZYDIS_MNEMONIC_VMLAUNCH:
    case ZYDIS_MNEMONIC_VMRESUME:
        return LAP_BRANCH_FAR;
    case ZYDIS_MNEMONIC_XBEGIN: /* The trace gives an abort as it does an interrupt. */
    case ZYDIS_MNEMONIC_XEND:
        return LAP_BRANCH_NONE;
    default:
        return decoded->meta.category == ZYDIS_CATEGORY_COND_BR ? LAP_BRANCH_CONDITIONAL
                                                                : LAP_BRANCH_NONE;
    }
}

static enum lap_x86_effect effect_of(const ZydisDecodedInstruction *decoded)
{
    switch (decoded->mnemonic) {
    case ZYDIS_MNEMONIC_MOV:
        return decoded->opcode_map == ZYDIS_OPCODE_MAP_0F && decoded->opcode == 0x22 &&
                       decoded->raw.modrm.reg == 3 && !decoded->raw.rex.R
                   ? LAP_X86_WRITES_CR3
                   : LAP_X86_PLAIN;
    case ZYDIS_MNEMONIC_VMPTRLD:
        return LAP_X86_LOADS_VMCS;
    case ZYDIS_MNEMONIC_PTWRITE:
        return LAP_X86_PTWRITE;
    case ZYDIS_MNEMONIC_VMLAUNCH:
    case ZYDIS_MNEMONIC_VMRESUME:
        return LAP_X86_ENTERS_VM;
    default:
        return LAP_X86_PLAIN;
    }
}

static bool decode_with_zydis(unsigned mode, uint64_t address, const uint8_t *code, size_t size,
                              struct lap_x86_instruction *out)
{
    ZydisDecodedInstruction decoded;
    ZydisDecoder decoder;

    if (mode == 64)
        ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
    else if (mode == 32)
        ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LEGACY_32, ZYDIS_STACK_WIDTH_32);
    else
        ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LEGACY_16, ZYDIS_STACK_WIDTH_16);
    if (!ZYAN_SUCCESS(ZydisDecoderDecodeInstruction(&decoder, NULL, code, size, &decoded)))
        return false;
    *out = (struct lap_x86_instruction){branch_of(&decoded), effect_of(&decoded),
                                        .size = decoded.length};
    out->direct = out->branch != LAP_BRANCH_NONE && decoded.raw.imm[0].is_relative;
    if (out->direct)
        out->target = (address + out->size + decoded.raw.imm[0].value.u) &
                      (mode == 64 ? UINT64_MAX : UINT32_MAX);
    return true;
}

/* Each has a TIP packet, although the target of jmpabs is in the instruction. */
static bool decode_new_branch(const uint8_t *code, size_t size, struct lap_x86_instruction *out)
{
    bool is_jmpabs =
        size >= 11 && code[0] == REX2 && !(code[1] & (REX2_ESCAPES | 8)) && code[2] == 0xa1;
    bool is_erets_or_eretu =
        size >= 4 && (code[0] == 0xf2 || code[0] == 0xf3) && memcmp(code + 1, "\x0f\1\xca", 3) == 0;

    if (is_jmpabs)
        *out = (struct lap_x86_instruction){LAP_BRANCH_JUMP, .size = 11};
    else if (is_erets_or_eretu)
        *out = (struct lap_x86_instruction){LAP_BRANCH_FAR, .size = 4};
    return is_jmpabs || is_erets_or_eretu;
}

/* REX2 only names more registers than REX, so the same instruction with REX tells the rest. */
static bool decode_rex2(const uint8_t *code, size_t size, struct lap_x86_instruction *out)
{
    static const uint8_t prefixes[] = {0x26, 0x2e, 0x36, 0x3e, 0x64, 0x65,
                                       0x66, 0x67, 0xf0, 0xf2, 0xf3};
    uint8_t older[LONGEST];
    size_t at = 0;

    size = LAP_MIN(size, LONGEST);
    while (at < size && memchr(prefixes, code[at], sizeof prefixes))
        at++;
    if (at + 2 >= size || code[at] != REX2)
        return false;

    bool escapes = code[at + 1] & REX2_ESCAPES;
    uint8_t rex = REX | (code[at + 1] & 0xf);

    /* Of two REX prefixes the first is ignored, which keeps the length. */
    memcpy(older, code, size);
    older[at] = rex;
    older[at + 1] = escapes ? 0x0f : rex;
    return decode_with_zydis(64, 0, older, size, out) && !out->direct;
}

bool lap_x86_decode(unsigned mode, uint64_t address, const uint8_t *code, size_t size,
                    struct lap_x86_instruction *out)
{
    return (mode == 64 && decode_new_branch(code, size, out)) ||
           decode_with_zydis(mode, address, code, size, out) ||
           (mode == 64 && decode_rex2(code, size, out));
}

void lap_x86_decode_block(struct lap_hw_sites *sites, struct lap_hw_site *site, unsigned mode)
{
    const struct lap_hw_place *place = &site->place;
    struct lap_x86_block block = {.mode = (uint8_t)mode};
    struct lap_x86_instruction next;
    uint8_t sizes[UINT8_MAX];

    while (place->code && block.count < sizeof sizes && block.last.branch == LAP_BRANCH_NONE &&
           block.last.effect == LAP_X86_PLAIN &&
           lap_x86_decode(mode, site->address + block.size, place->code + block.size,
                          place->code_size - block.size, &next)) {
        block.last = next;
        sizes[block.count++] = next.size;
        block.size += next.size;
    }
    if (block.count && !(block.sizes = lap_pool_copy(&sites->pool, sizes, block.count))) {
        sites->out_of_memory = true;
        block.count = 0;
    }
    site->block = block;
}
