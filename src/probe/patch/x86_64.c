/* Patching on x86-64. Zydis decodes. */
#include "probe/patch/processor.h"

#include <Zydis/Zydis.h>
#include <elf.h>

enum {
    RED_ZONE = 128,
    JUMP_SIZE = 5,
    LONGEST_LOOK_BACK = 24,
};

enum form {
    PLAIN,
    CONDITIONAL,  /* jcc, which has a form with 32 bits. */
    SHORT_BRANCH, /* loop and jrcxz, which have none. */
};

struct decoders {
    ZydisDecoder quick; /* Without operands, for going through a whole binary. */
    ZydisDecoder full;
};

static int open_decoders(void **out, struct lap_error *err)
{
    struct decoders *decoders = malloc(sizeof *decoders);

    if (!decoders)
        return lap_fail_memory(err);
    ZydisDecoderInit(&decoders->full, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
    decoders->quick = decoders->full;
    ZydisDecoderEnableMode(&decoders->quick, ZYDIS_DECODER_MODE_MINIMAL, ZYAN_TRUE);
    *out = decoders;
    return 0;
}

static void classify_branch(const ZydisDecodedInstruction *decoded, struct lap_instruction *out)
{
    out->flow = LAP_FLOW_BRANCH;
    out->form = (decoded->opcode & 0xf0) == 0xe0 ? SHORT_BRANCH : CONDITIONAL;
    out->operand_at = decoded->raw.imm[0].offset;
    out->is_fixed = decoded->mnemonic == ZYDIS_MNEMONIC_XBEGIN;
}

static void classify(const ZydisDecodedInstruction *decoded, struct lap_instruction *out)
{
    const struct ZydisDecodedInstructionModRm_ *modrm = &decoded->raw.modrm;

    switch (decoded->mnemonic) {
    case ZYDIS_MNEMONIC_CALL:
        out->flow = LAP_FLOW_CALL;
        /* The copy pushes before it reads its operand, so that cannot be on the stack. */
        out->is_fixed =
            !out->target &&
            (modrm->reg != 2 || (modrm->rm == 4 && modrm->mod != 3 && decoded->raw.sib.base == 4));
        break;
    case ZYDIS_MNEMONIC_JMP:
        out->flow = out->target ? LAP_FLOW_JUMP : LAP_FLOW_INDIRECT_JUMP;
        break;
    case ZYDIS_MNEMONIC_RET:
        out->flow = LAP_FLOW_RETURN;
        break;
    case ZYDIS_MNEMONIC_UD0:
    case ZYDIS_MNEMONIC_UD1:
    case ZYDIS_MNEMONIC_UD2:
    case ZYDIS_MNEMONIC_HLT:
        out->flow = LAP_FLOW_STOP;
        out->is_fixed = true;
        break;
    case ZYDIS_MNEMONIC_INT3:
        out->is_padding = out->is_fixed = true;
        break;
    /* Seccomp filters, thread cancellation and restarting all look at a system call's address. */
    case ZYDIS_MNEMONIC_SYSCALL:
    case ZYDIS_MNEMONIC_SYSENTER:
    case ZYDIS_MNEMONIC_INT:
    case ZYDIS_MNEMONIC_INT1:
        out->is_fixed = true;
        break;
    case ZYDIS_MNEMONIC_NOP:
        out->is_padding = true;
        break;
    case ZYDIS_MNEMONIC_ENDBR64:
        out->is_landing = true;
        break;
    case ZYDIS_MNEMONIC_LEA:
        out->takes_address = true;
        break;
    default:
        if (out->target)
            classify_branch(decoded, out);
    }
}

static bool decode(void *decoders, const uint8_t *bytes, size_t size, uint64_t address,
                   struct lap_instruction *out)
{
    ZydisDecodedInstruction decoded;
    const ZydisDecodedInstructionRaw *raw = &decoded.raw;

    if (ZYAN_FAILED(ZydisDecoderDecodeInstruction(&((struct decoders *)decoders)->quick, NULL,
                                                  bytes, size, &decoded)))
        return false;

    uint64_t next = address + decoded.length;
    *out = (struct lap_instruction){address, bytes, .size = decoded.length,
                                    .operand_at = raw->modrm.offset};
    if (raw->imm[0].is_relative)
        out->target = next + raw->imm[0].value.u;
    else if (raw->imm[0].size >= 32)
        out->constant = raw->imm[0].value.u;
    if (raw->disp.size == 32 && raw->modrm.mod == 0 && raw->modrm.rm == 5)
        out->reference = next + (uint64_t)raw->disp.value;
    classify(&decoded, out);
    out->is_fixed |= out->reference && decoded.address_width != 64;
    return true;
}

static ZydisRegister whole(ZydisRegister part)
{
    return ZydisRegisterGetLargestEnclosing(ZYDIS_MACHINE_MODE_LONG_64, part);
}

static enum lap_jump_source source_in_memory(const ZydisDecodedOperand *operand)
{
    return operand->mem.index == ZYDIS_REGISTER_NONE ? LAP_JUMP_BY_POINTER : LAP_JUMP_BY_TABLE;
}

static enum lap_jump_source jump_source(void *decoders, const struct lap_instruction *all,
                                        size_t index)
{
    ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
    ZydisDecodedInstruction decoded;
    ZydisRegister wanted = ZYDIS_REGISTER_NONE;

    for (size_t back = 0; back <= index && back < LONGEST_LOOK_BACK; back++) {
        const struct lap_instruction *at = &all[index - back];
        const ZydisDecodedOperand *from = &operands[back ? 1 : 0];

        if ((back && (at->flow == LAP_FLOW_CALL || !lap_falls_through(at))) ||
            ZYAN_FAILED(ZydisDecoderDecodeFull(&((struct decoders *)decoders)->full, at->bytes,
                                               at->size, &decoded, operands)))
            break;
        if (back && (!decoded.operand_count || operands[0].type != ZYDIS_OPERAND_TYPE_REGISTER ||
                     !(operands[0].actions & ZYDIS_OPERAND_ACTION_MASK_WRITE) ||
                     whole(operands[0].reg.value) != wanted))
            continue;
        if (decoded.mnemonic == ZYDIS_MNEMONIC_ADD || decoded.mnemonic == ZYDIS_MNEMONIC_SUB ||
            (at->takes_address && !at->reference))
            return LAP_JUMP_BY_ARITHMETIC;
        if (back && decoded.mnemonic != ZYDIS_MNEMONIC_MOV)
            break;
        if (from->type == ZYDIS_OPERAND_TYPE_MEMORY)
            return source_in_memory(from);
        if (from->type != ZYDIS_OPERAND_TYPE_REGISTER)
            break;
        wanted = whole(from->reg.value);
    }
    return LAP_JUMP_BY_TABLE;
}

/* A 32-bit distance, counted from `following` bytes after its own end. */
static void put_distance(struct lap_assembler *code, struct lap_code_place target, size_t following,
                         bool is_jump)
{
    int32_t addend = -(int32_t)(sizeof addend + following);

    lap_assembler_put(code, &addend, sizeof addend);
    lap_assembler_refer(code, sizeof addend, LAP_LINK_RELATIVE_32, target, is_jump);
}

static void jump(struct lap_assembler *code, struct lap_code_place target)
{
    LAP_ASSEMBLE(code, 0xe9);
    put_distance(code, target, 0, true);
}

/* Copies an instruction, whose operand relative to %rip follows its ModRM byte if it has one. */
static void copy(struct lap_assembler *code, const struct lap_instruction *instruction,
                 const uint8_t *bytes)
{
    size_t before = instruction->reference ? instruction->operand_at + 1U : instruction->size;

    lap_assembler_put(code, bytes, before);
    if (!instruction->reference)
        return;

    size_t following = instruction->size - before - sizeof(int32_t);
    put_distance(code, (struct lap_code_place){LAP_TO_MODULE, instruction->reference}, following,
                 false);
    lap_assembler_put(code, bytes + before + sizeof(int32_t), following);
}

/* Pushes the original return address and jumps, so that the callee sees nothing of the copy. */
static void move_call(struct lap_assembler *code, const struct lap_instruction *instruction,
                      struct lap_code_place target)
{
    const uint8_t call_to_jump = 0x30; /* Turns the ModRM byte's /2 into /4. */
    uint8_t bytes[ZYDIS_MAX_INSTRUCTION_LENGTH];
    uint64_t slot = 0;

    /* push slot(%rip) */
    LAP_ASSEMBLE(code, 0xff, 0x35, instruction->target ? JUMP_SIZE : instruction->size, 0, 0, 0);
    lap_assembler_stand_for(code, instruction->address, sizeof slot);
    if (instruction->target) {
        jump(code, target);
    } else {
        memcpy(bytes, instruction->bytes, instruction->size);
        bytes[instruction->operand_at] ^= call_to_jump;
        copy(code, instruction, bytes);
    }
    lap_assembler_put(code, &slot, sizeof slot);
    lap_assembler_refer(
        code, sizeof slot, LAP_LINK_ABSOLUTE_64,
        (struct lap_code_place){LAP_TO_MODULE, instruction->address + instruction->size}, false);
}

static void move(struct lap_assembler *code, const struct lap_instruction *instruction,
                 struct lap_code_place target)
{
    if (instruction->flow == LAP_FLOW_CALL) {
        move_call(code, instruction, target);
    } else if (instruction->flow == LAP_FLOW_JUMP) {
        jump(code, target);
    } else if (instruction->form == CONDITIONAL) {
        LAP_ASSEMBLE(code, 0x0f, 0x80 | (instruction->bytes[instruction->operand_at - 1] & 0x0f));
        put_distance(code, target, 0, true);
    } else if (instruction->form == SHORT_BRANCH) {
        /* loop 1f; jmp 2f; 1: jmp target; 2: */
        lap_assembler_put(code, instruction->bytes, instruction->operand_at);
        LAP_ASSEMBLE(code, 2, 0xeb, JUMP_SIZE);
        jump(code, target);
    } else {
        copy(code, instruction, instruction->bytes);
    }
}

/* The stubs in agent/x86_64.c know this frame. lea leaves the flags alone. */
static void call_hook(struct lap_assembler *code, struct lap_code_place hook)
{
    LAP_ASSEMBLE(code, 0x48, 0x8d, 0x64, 0x24, 0x100 - RED_ZONE); /* lea -128(%rsp), %rsp */
    lap_assembler_stand_for(code, code->origin, RED_ZONE);
    LAP_ASSEMBLE(code, 0x57); /* push %rdi */
    lap_assembler_stand_for(code, code->origin, RED_ZONE + 8);
    LAP_ASSEMBLE(code, 0x48, 0x8d, 0x3d); /* lea hook(%rip), %rdi */
    put_distance(code, hook, 0, false);
    LAP_ASSEMBLE(code, 0xff, 0x17, 0x5f); /* call *(%rdi); pop %rdi */
    lap_assembler_stand_for(code, code->origin, RED_ZONE);
    LAP_ASSEMBLE(code, 0x48, 0x8d, 0xa4, 0x24, RED_ZONE, 0, 0, 0); /* lea 128(%rsp), %rsp */
}

static void enter_wrapper(struct lap_assembler *code, struct lap_code_place hook)
{
    LAP_ASSEMBLE(code, 0xff, 0x25); /* jmp *hook(%rip) */
    put_distance(code, hook, 0, false);
}

static void make_patch(enum lap_patch_kind kind, int distance, struct lap_plan_patch *patch)
{
    static const uint8_t jump_bytes[JUMP_SIZE] = {0xe9, 0xfc, 0xff, 0xff, 0xff};

    if (kind == LAP_PATCH_JUMP) {
        memcpy(patch->bytes, jump_bytes, patch->size = JUMP_SIZE);
        patch->link = LAP_LINK_RELATIVE_32;
        patch->link_at = 1;
    } else if (kind == LAP_PATCH_SHORT_JUMP) {
        memcpy(patch->bytes, (const uint8_t[]){0xeb, (uint8_t)(distance - 2)}, patch->size = 2);
    } else {
        patch->bytes[0] = 0xcc;
        patch->size = 1;
    }
}

const struct lap_processor lap_patch_x86_64 = {
    .machine = EM_X86_64,
    .sp = 7,
    .entry_frame = 8,
    .largest_page = 4096,
    .alignment = 1,
    .jump_size = JUMP_SIZE,
    .short_jump_size = 2,
    .short_reach = 126,
    .open = open_decoders,
    .close = free,
    .decode = decode,
    .jump_source = jump_source,
    .jump = jump,
    .move = move,
    .call_hook = call_hook,
    .enter_wrapper = enter_wrapper,
    .patch = make_patch,
};
