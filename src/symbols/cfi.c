/* libdw finds the rules for an address; applying them to another machine's state is done here. */
#include "symbols/cfi.h"

#include "symbols/binary.h"
#include "symbols/machine.h"

#include <dwarf.h>

static Dwarf_Frame *find_rules(struct lap_binary *binary, uint64_t address)
{
    Dwarf_Frame *frame = lap_map_get(&binary->frames, address);

    if (frame)
        return frame;
    if (!binary->eh_frame_opened && binary->code) {
        binary->eh_frame = dwarf_getcfi_elf(binary->code->elf);
        binary->eh_frame_opened = true;
    }
    if (dwarf_cfi_addrframe(binary->eh_frame, address, &frame) != 0 &&
        dwarf_cfi_addrframe(dwarf_getcfi(lap_binary_dwarf(binary)), address, &frame) != 0)
        return NULL;
    if (lap_map_put(&binary->frames, address, frame))
        return frame;
    free(frame);
    return NULL;
}

enum recovery {
    RECOVERED,
    UNDEFINED, /* The rules say that there is no value. */
    FAILED,
};

static enum recovery recover(struct lap_dwarf_machine *machine, Dwarf_Frame *rules, unsigned number,
                             uint64_t *value)
{
    Dwarf_Op room[3], *ops;
    size_t count;

    machine->absent = false;
    if (dwarf_frame_register(rules, (int)number, room, &ops, &count) != 0)
        return FAILED;
    if (!count && ops)
        return UNDEFINED;
    if (!count)
        return lap_register_get(machine->registers, number, value) ? RECOVERED : FAILED;
    if (!lap_dwarf_evaluate(machine, ops, count, value))
        return FAILED;

    bool is_value = ops[count - 1].atom == DW_OP_stack_value || ops[count - 1].atom == DW_OP_regx;
    return is_value || lap_dwarf_load(machine, *value, value) ? RECOVERED : FAILED;
}

/*
 * A frame takes in the place of its return address. glibc's lazy binding on AArch64 says otherwise:
 * it puts the CFA below what its PLT entry pushed.
 */
static uint64_t end_of_frame(struct lap_dwarf_machine *machine, Dwarf_Frame *rules, int column)
{
    Dwarf_Op room[3], *ops;
    size_t count;
    uint64_t slot;

    if (dwarf_frame_register(rules, column, room, &ops, &count) == 0 && count == 2 &&
        ops[0].atom == DW_OP_call_frame_cfa && lap_dwarf_evaluate(machine, ops, count, &slot) &&
        slot == machine->cfa + sizeof slot)
        return slot + sizeof slot;
    return machine->cfa;
}

enum lap_step_result lap_symbols_step(struct lap_unwind_target *target, struct lap_binary *binary,
                                      uint64_t address, const struct lap_registers *callee,
                                      struct lap_registers *caller, bool *signal)
{
    const struct lap_arch_info *arch = lap_arch_info(target->arch);
    struct lap_dwarf_machine machine = {.target = target, .registers = callee};
    Dwarf_Frame *rules = find_rules(binary, address);
    int column = rules ? dwarf_frame_info(rules, NULL, NULL, signal) : -1;
    uint64_t value, pc = 0;
    Dwarf_Op *ops;
    size_t count;

    if (column < 0 || dwarf_frame_cfa(rules, &ops, &count) != 0)
        return LAP_STEP_NO_RULE;

    enum recovery found = lap_dwarf_evaluate(&machine, ops, count, &machine.cfa)
                              ? recover(&machine, rules, (unsigned)column, &pc)
                              : FAILED;
    if (found == UNDEFINED)
        return LAP_STEP_OUTERMOST;
    if (found == FAILED)
        return machine.absent ? LAP_STEP_NO_MEMORY : LAP_STEP_NO_RULE;

    *caller = (struct lap_registers){.known = 0};
    for (unsigned number = 0; number < arch->pc; number++) {
        bool preserved = arch->callee_saved >> number & 1;

        if (!preserved && !*signal && number != arch->sp)
            continue;
        /* libdw's defaults call some preserved registers undefined, so the ABI decides. */
        found = recover(&machine, rules, number, &value);
        if (found == RECOVERED ||
            (found == UNDEFINED && preserved && lap_register_get(callee, number, &value)))
            lap_register_set(caller, number, value);
    }
    if (!lap_register_get(caller, arch->sp, &value) || value == machine.cfa)
        lap_register_set(caller, arch->sp, end_of_frame(&machine, rules, column));
    lap_register_set(caller, arch->pc, pc);
    return LAP_STEP_DONE;
}
