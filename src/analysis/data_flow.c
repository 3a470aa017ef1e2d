/* What an instruction does with registers and memory, as far as origin.c follows it. */
#include "analysis/origin.h"

#include "build_features.h"

#if LAP_HAVE_PROBE

#include <Zydis/Zydis.h>

static int number_of(ZydisRegister part)
{
    /* Zydis counts in the order of the encoding. */
    static const int8_t numbers[] = {0, 2, 1, 3, 7, 6, 4, 5, 8, 9, 10, 11, 12, 13, 14, 15};
    ZydisRegister whole = ZydisRegisterGetLargestEnclosing(ZYDIS_MACHINE_MODE_LONG_64, part);

    return whole >= ZYDIS_REGISTER_RAX && whole <= ZYDIS_REGISTER_R15
               ? numbers[whole - ZYDIS_REGISTER_RAX]
               : LAP_NO_REGISTER;
}

static int whole_register(const ZydisDecodedOperand *operand)
{
    return operand->type == ZYDIS_OPERAND_TYPE_REGISTER && operand->size == 64
               ? number_of(operand->reg.value)
               : LAP_NO_REGISTER;
}

static void take_memory(const ZydisDecodedInstruction *decoded, const ZydisDecodedOperand *operand,
                        struct lap_data_flow *out)
{
    bool is_relative = operand->mem.base == ZYDIS_REGISTER_RIP;

    out->writes_memory |= (operand->actions & ZYDIS_OPERAND_ACTION_MASK_WRITE) != 0;
    if (operand->visibility == ZYDIS_OPERAND_VISIBILITY_HIDDEN || decoded->address_width != 64 ||
        operand->mem.type == ZYDIS_MEMOP_TYPE_VSIB || operand->mem.segment == ZYDIS_REGISTER_FS ||
        operand->mem.segment == ZYDIS_REGISTER_GS)
        return;
    out->has_address = true;
    out->base = number_of(operand->mem.base);
    out->index = number_of(operand->mem.index);
    out->scale = operand->mem.scale;
    out->displacement = (uint64_t)operand->mem.disp.value + (is_relative ? out->pc + out->size : 0);
}

static void classify(const ZydisDecodedInstruction *decoded, const ZydisDecodedOperand *operands,
                     struct lap_data_flow *out)
{
    ZydisInstructionCategory category = decoded->meta.category;
    int first = decoded->operand_count_visible > 0 ? whole_register(&operands[0]) : LAP_NO_REGISTER;
    int second =
        decoded->operand_count_visible > 1 ? whole_register(&operands[1]) : LAP_NO_REGISTER;
    bool moves = decoded->mnemonic == ZYDIS_MNEMONIC_MOV;

    out->value = first;
    if (category == ZYDIS_CATEGORY_CALL || category == ZYDIS_CATEGORY_SYSCALL) {
        out->kind = LAP_FLOW_CALL;
    } else if (category == ZYDIS_CATEGORY_UNCOND_BR || category == ZYDIS_CATEGORY_RET) {
        out->kind = LAP_FLOW_JUMP;
    } else if (moves && first >= 0 && second >= 0) {
        lap_data_flow_set_sum(out, first, second, 0);
    } else if (moves && out->has_address && (first >= 0 || second >= 0)) {
        out->kind = first >= 0 ? LAP_FLOW_LOAD : LAP_FLOW_STORE;
        out->value = LAP_MAX(first, second);
    } else if (first >= 0 && decoded->mnemonic == ZYDIS_MNEMONIC_LEA && out->has_address) {
        out->kind = LAP_FLOW_ADDRESS;
    } else if (first >= 0 && decoded->mnemonic == ZYDIS_MNEMONIC_ADD &&
               operands[1].type == ZYDIS_OPERAND_TYPE_IMMEDIATE) {
        lap_data_flow_set_sum(out, first, first, operands[1].imm.value.u);
    } else if (decoded->mnemonic == ZYDIS_MNEMONIC_NOP) {
        out->has_address = false;
    }
}

static bool decode_x86(const uint8_t *bytes, size_t size, struct lap_data_flow *out)
{
    ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
    ZydisDecodedInstruction decoded;
    ZydisDecoder decoder;

    ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
    if (ZYAN_FAILED(ZydisDecoderDecodeFull(&decoder, bytes, size, &decoded, operands)))
        return false;
    out->size = decoded.length;
    if (decoded.raw.imm[0].is_relative)
        out->target = out->pc + out->size + decoded.raw.imm[0].value.u;
    for (const ZydisDecodedOperand *operand = operands; operand < operands + decoded.operand_count;
         operand++) {
        int number = operand->type == ZYDIS_OPERAND_TYPE_REGISTER ? number_of(operand->reg.value)
                                                                  : LAP_NO_REGISTER;

        if (operand->type == ZYDIS_OPERAND_TYPE_MEMORY)
            take_memory(&decoded, operand, out);
        else if (number >= 0 && (operand->actions & ZYDIS_OPERAND_ACTION_MASK_WRITE))
            out->written |= UINT64_C(1) << number;
    }
    classify(&decoded, operands, out);
    return true;
}

#else

static bool decode_x86(const uint8_t *bytes, size_t size, struct lap_data_flow *out)
{
    (void)bytes;
    (void)size;
    (void)out;
    return false;
}

#endif

bool lap_data_flow_decode(enum lap_arch arch, const uint8_t *bytes, size_t size, uint64_t pc,
                          struct lap_data_flow *out)
{
    *out = (struct lap_data_flow){pc, .value = LAP_NO_REGISTER, .second = LAP_NO_REGISTER,
                                  .base = LAP_NO_REGISTER, .index = LAP_NO_REGISTER};
    if (arch == LAP_ARCH_AARCH64)
        return lap_data_flow_decode_arm(bytes, size, out);
    return arch == LAP_ARCH_X86_64 && decode_x86(bytes, size, out);
}
