/*
 * Patching on AArch64, where a jump replaces exactly one instruction. Capstone decodes. It is
 * opened on first use, since relocating its tables would slow the start of every command.
 */
#include "probe/patch/processor.h"

#include "base/macros.h"

#include <capstone/capstone.h>
#include <dlfcn.h>
#include <elf.h>

#define QUOTE(number) #number
#define CAPSTONE(major) "libcapstone.so." QUOTE(major)

enum {
    SIZE = 4,
    LONGEST_LOOK_BACK = 16,
    X16 = 16,
    LR = 30,
    SP = 31,
};

enum form {
    PLAIN,
    BRANCH_19, /* b.cond, cbz and cbnz */
    BRANCH_14, /* tbz and tbnz */
    ADDRESS,   /* adr and adrp */
    LITERAL,   /* A load from an address relative to its own. */
};

#define FUNCTIONS(X) X(cs_open) X(cs_option) X(cs_malloc) X(cs_disasm_iter) X(cs_free) X(cs_close)

struct decoder {
#define DECLARE(name) __typeof__(name) *(name);
    FUNCTIONS(DECLARE)
    csh handle;
    cs_insn *decoded;
};

static void close_decoder(void *opened)
{
    struct decoder *decoder = opened;

    if (decoder->decoded)
        decoder->cs_free(decoder->decoded, 1);
    if (decoder->handle)
        decoder->cs_close(&decoder->handle);
    free(decoder);
}

static int open_decoder(void **out, struct lap_error *err)
{
    void *library = dlopen(CAPSTONE(CS_API_MAJOR), RTLD_NOW);
    struct decoder *decoder = library ? calloc(1, sizeof *decoder) : NULL;

    if (!library)
        return lap_fail(err, LAP_UNSUPPORTED, LAP_NO_OFFSET, "%s", dlerror());
    if (!decoder)
        return lap_fail_memory(err);
#define LOOK_UP(name) decoder->name = dlsym(library, #name);
    FUNCTIONS(LOOK_UP)
    if (decoder->cs_open(CS_ARCH_ARM64, CS_MODE_LITTLE_ENDIAN, &decoder->handle) != CS_ERR_OK ||
        decoder->cs_option(decoder->handle, CS_OPT_DETAIL, CS_OPT_ON) != CS_ERR_OK ||
        !(decoder->decoded = decoder->cs_malloc(decoder->handle))) {
        close_decoder(decoder);
        return lap_fail(err, LAP_UNSUPPORTED, LAP_NO_OFFSET, "Capstone cannot decode AArch64");
    }
    *out = decoder;
    return 0;
}

static uint32_t word_of(const uint8_t *bytes)
{
    uint32_t word;

    memcpy(&word, bytes, sizeof word);
    return word;
}

static const cs_insn *run_decoder(struct decoder *decoder, const uint8_t *bytes, uint64_t address)
{
    size_t size = SIZE;

    return decoder->cs_disasm_iter(decoder->handle, &bytes, &size, &address, decoder->decoded)
               ? decoder->decoded
               : NULL;
}

/* Capstone 4 predates branch targets and pointer authentication. Returns whether it is of those. */
static bool classify_newer(uint32_t word, struct lap_instruction *out)
{
    if ((word & 0xffffff3f) == 0xd503241f) { /* bti */
        out->is_landing = true;
    } else if ((word & 0xfffffbff) == 0xd65f0bff) { /* retaa, retab */
        out->flow = LAP_FLOW_RETURN;
    } else if ((word & 0xfedff800) == 0xd61f0800) { /* braa, blraa and their kin */
        out->is_fixed = word >> 21 & 1;
        out->flow = out->is_fixed ? LAP_FLOW_CALL : LAP_FLOW_INDIRECT_JUMP;
    } else {
        return false;
    }
    return true;
}

static void classify(const cs_insn *decoded, uint32_t word, struct lap_instruction *out)
{
    const cs_arm64 *detail = &decoded->detail->arm64;
    const cs_arm64_op *last = &detail->operands[detail->op_count ? detail->op_count - 1 : 0];
    bool is_literal = (word & 0x3b000000) == 0x18000000;

    switch (decoded->id) {
    case ARM64_INS_B:
        out->flow = word >> 30 ? LAP_FLOW_BRANCH : LAP_FLOW_JUMP;
        out->form = word >> 30 ? BRANCH_19 : PLAIN;
        out->target = (uint64_t)last->imm;
        break;
    case ARM64_INS_CBZ:
    case ARM64_INS_CBNZ:
    case ARM64_INS_TBZ:
    case ARM64_INS_TBNZ:
        out->flow = LAP_FLOW_BRANCH;
        out->form = detail->op_count == 3 ? BRANCH_14 : BRANCH_19;
        out->target = (uint64_t)last->imm;
        break;
    case ARM64_INS_BL:
        out->flow = LAP_FLOW_CALL;
        out->target = (uint64_t)last->imm;
        break;
    case ARM64_INS_BLR:
        out->flow = LAP_FLOW_CALL;
        out->is_fixed = (word >> 5 & 31) == LR;
        break;
    case ARM64_INS_BR:
        out->flow = LAP_FLOW_INDIRECT_JUMP;
        break;
    case ARM64_INS_RET:
        out->flow = LAP_FLOW_RETURN;
        break;
    case ARM64_INS_BRK:
    case ARM64_INS_HLT:
        out->flow = LAP_FLOW_STOP;
        out->is_fixed = true;
        break;
    case ARM64_INS_SVC:
        out->is_fixed = true;
        break;
    case ARM64_INS_NOP:
        out->is_padding = true;
        break;
    case ARM64_INS_ADR:
    case ARM64_INS_ADRP:
        out->form = ADDRESS;
        out->reference = (uint64_t)last->imm;
        out->is_fixed = (word & 31) == 31;
        break;
    default:
        out->form = is_literal ? LITERAL : PLAIN;
        out->reference = is_literal ? (uint64_t)last->imm : 0;
        out->opens_atomic =
            !strncmp(decoded->mnemonic, "ldx", 3) || !strncmp(decoded->mnemonic, "ldax", 4);
        out->closes_atomic =
            !strncmp(decoded->mnemonic, "stx", 3) || !strncmp(decoded->mnemonic, "stlx", 4);
    }
}

static bool decode(void *decoder, const uint8_t *bytes, size_t size, uint64_t address,
                   struct lap_instruction *out)
{
    if (size < SIZE)
        return false;

    uint32_t word = word_of(bytes);
    *out = (struct lap_instruction){address, bytes, .size = SIZE};
    if (classify_newer(word, out))
        return true;

    const cs_insn *decoded = run_decoder(decoder, bytes, address);
    if (decoded)
        classify(decoded, word, out);
    else /* Of later extensions, only the group of branches depends on where it lies. */
        out->is_fixed = (word & 0x1c000000) == 0x14000000 || word >> 16 == 0;
    return true;
}

static enum lap_jump_source jump_source(void *decoder, const struct lap_instruction *all,
                                        size_t index)
{
    uint32_t wanted = word_of(all[index].bytes) >> 5 & 31;

    for (size_t back = 1; back <= index && back < LONGEST_LOOK_BACK; back++) {
        const struct lap_instruction *at = &all[index - back];

        if (at->flow == LAP_FLOW_CALL || !lap_falls_through(at))
            break;

        const cs_insn *decoded = run_decoder(decoder, at->bytes, at->address);
        if (!decoded || (word_of(at->bytes) & 31) != wanted)
            continue;

        const cs_arm64_op *from = &decoded->detail->arm64.operands[1];
        if (decoded->id == ARM64_INS_ADD)
            return LAP_JUMP_BY_ARITHMETIC;
        if (decoded->id == ARM64_INS_LDR && from->type == ARM64_OP_MEM)
            return from->mem.index == ARM64_REG_INVALID ? LAP_JUMP_BY_POINTER : LAP_JUMP_BY_TABLE;
        if (decoded->id == ARM64_INS_MOV && from->type == ARM64_OP_REG)
            wanted = word_of(at->bytes) >> 16 & 31;
    }
    return LAP_JUMP_BY_TABLE;
}

static void put(struct lap_assembler *code, uint32_t word)
{
    lap_assembler_put(code, &word, sizeof word);
}

static void jump(struct lap_assembler *code, struct lap_code_place target)
{
    put(code, 0x14000000);
    lap_assembler_refer(code, SIZE, LAP_LINK_BRANCH_26, target, true);
}

static void load_address(struct lap_assembler *code, uint32_t x, struct lap_code_place target)
{
    put(code, 0x90000000 | x);          /* adrp x, target */
    put(code, 0x91000000 | x << 5 | x); /* add x, x, :lo12:target */
    lap_assembler_refer(code, 2 * (size_t)SIZE, LAP_LINK_PAGE_21, target, false);
}

static void push_x0_lr(struct lap_assembler *code)
{
    put(code, 0xa9bf0000 | LR << 10 | SP << 5); /* stp x0, lr, [sp, #-16]! */
    lap_assembler_stand_for(code, code->origin, 16);
}

static void pop_x0_lr(struct lap_assembler *code)
{
    put(code, 0xa8c10000 | LR << 10 | SP << 5); /* ldp x0, lr, [sp], #16 */
}

static void move_literal(struct lap_assembler *code, uint32_t word, struct lap_code_place literal)
{
    /* The same loads from [x0], by the literal form's opc field: w, x, sw; then s, d, q. */
    static const uint32_t loads[2][4] = {{0xb9400000, 0xf9400000, 0xb9800000},
                                         {0xbd400000, 0xfd400000, 0x3dc00000}};
    uint32_t is_vector = word >> 26 & 1, to = word & 31, load = loads[is_vector][word >> 30];

    if (!load || (!is_vector && to == 31)) {
        put(code, 0xd503201f); /* A prefetch, or a load into the zero register: nop. */
    } else if (is_vector) {
        push_x0_lr(code);
        load_address(code, 0, literal);
        put(code, load | to);
        pop_x0_lr(code);
    } else {
        load_address(code, to, literal);
        put(code, load | to << 5 | to);
    }
}

static void move(struct lap_assembler *code, const struct lap_instruction *instruction,
                 struct lap_code_place target)
{
    struct lap_code_place reference = {LAP_TO_MODULE, instruction->reference};
    uint32_t word = word_of(instruction->bytes);

    if (instruction->flow == LAP_FLOW_CALL) {
        /* The callee returns to the original, and sees nothing of the copy. */
        load_address(code, LR, (struct lap_code_place){LAP_TO_MODULE, instruction->address + SIZE});
        if (instruction->target)
            jump(code, target);
        else
            put(code, word & ~(1U << 21)); /* blr becomes br. */
    } else if (instruction->flow == LAP_FLOW_JUMP) {
        jump(code, target);
    } else if (instruction->flow == LAP_FLOW_BRANCH) {
        uint32_t field = instruction->form == BRANCH_14 ? 0x3fff : 0x7ffff;

        put(code, (word & ~(field << 5)) | 2 << 5); /* cbz 1f */
        put(code, 0x14000002);                      /* b 2f; 1: b target; 2: */
        jump(code, target);
    } else if (instruction->form == ADDRESS) {
        load_address(code, word & 31, reference);
    } else if (instruction->form == LITERAL) {
        move_literal(code, word, reference);
    } else {
        put(code, word);
    }
}

/* The stubs in agent/aarch64.c know this frame. */
static void call_hook(struct lap_assembler *code, struct lap_code_place hook)
{
    push_x0_lr(code);
    load_address(code, 0, hook);
    put(code, 0xf9400000 | LR);      /* ldr lr, [x0] */
    put(code, 0xd63f0000 | LR << 5); /* blr lr */
    pop_x0_lr(code);
}

/* At a function's entry x16 is free: a linker's veneer may use it too. */
static void enter_wrapper(struct lap_assembler *code, struct lap_code_place hook)
{
    load_address(code, X16, hook);
    put(code, 0xf9400000 | X16 << 5 | X16); /* ldr x16, [x16] */
    put(code, 0xd61f0000 | X16 << 5);       /* br x16 */
}

static void make_patch(enum lap_patch_kind kind, int distance, struct lap_plan_patch *patch)
{
    (void)kind, (void)distance;
    memcpy(patch->bytes, &(const uint32_t){0x14000000}, patch->size = SIZE);
    patch->link = LAP_LINK_BRANCH_26;
}

const struct lap_processor lap_patch_aarch64 = {
    .machine = EM_AARCH64,
    .sp = SP,
    .entry_frame = 0,
    .largest_page = 64 << 10,
    .alignment = SIZE,
    .jump_size = SIZE,
    .open = open_decoder,
    .close = close_decoder,
    .decode = decode,
    .jump_source = jump_source,
    .jump = jump,
    .move = move,
    .call_hook = call_hook,
    .enter_wrapper = enter_wrapper,
    .patch = make_patch,
};
