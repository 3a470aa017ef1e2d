#include "record/unwind/rules.h"

_Static_assert(sizeof(struct lap_rule) == sizeof(uint32_t), "a rule is half a cache entry");

struct lap_rule_cache lap_rule_cache;

/* `bytes` as a number of words that is not 0 and fits in `bits`, or else 0. */
static uint32_t to_words(int64_t bytes, unsigned bits)
{
    return bytes > 0 && bytes % 8 == 0 && bytes / 8 >> bits == 0 ? bytes / 8 : 0;
}

static struct lap_rule condense(const struct lap_fde *fde, const struct lap_cfi_row *row)
{
    int64_t return_offset = row->operand[fde->return_register];
    struct lap_rule rule = {
        .kind = row->cfa_register == LAP_DWARF_FP ? LAP_RULE_FROM_FP : LAP_RULE_FROM_SP,
        .return_slot = to_words(-return_offset, LAP_RETURN_SLOT_BITS),
        .cfa = to_words(row->cfa_offset, LAP_RULE_CFA_BITS),
    };

    if (row->place[LAP_DWARF_FP] == LAP_CFI_AT_OFFSET)
        rule.fp_slot = to_words(return_offset - row->operand[LAP_DWARF_FP], 3);
    if (row->place[fde->return_register] == LAP_CFI_UNDEFINED)
        rule.kind = LAP_RULE_OUTERMOST;
    else if (fde->signal_frame || fde->return_register != LAP_DWARF_RETURN || row->cfa_expression ||
             !rule.cfa || !rule.return_slot ||
             (row->cfa_register != LAP_DWARF_FP && row->cfa_register != LAP_DWARF_SP) ||
             row->place[fde->return_register] != LAP_CFI_AT_OFFSET ||
             row->place[LAP_DWARF_SP] != LAP_CFI_UNCHANGED ||
             (row->place[LAP_DWARF_FP] != LAP_CFI_UNCHANGED && !rule.fp_slot))
        rule.kind = LAP_RULE_OTHER;
    return rule;
}

struct lap_rule lap_rule_learn(const struct lap_unwind_module *module, uintptr_t address)
{
    struct lap_rule rule = {.kind = LAP_RULE_OTHER};
    struct lap_fde fde;
    struct lap_cfi_row row;

    if (lap_fde_find(&module->index, address, &fde) && lap_cfi_row_at(&fde, address, &row))
        rule = condense(&fde, &row);
    if (module->first_key) {
        uint64_t key = module->first_key + (address - module->start);
        uint64_t entry = key >> LAP_RULE_PLACE_BITS << 32, place = key % LAP_RULE_PLACES;

        memcpy(&entry, &rule, sizeof(rule));
        entry = atomic_exchange_explicit(&lap_rule_cache.newer[place], entry, memory_order_relaxed);
        atomic_store_explicit(&lap_rule_cache.older[place], entry, memory_order_relaxed);
    }
    return rule;
}
