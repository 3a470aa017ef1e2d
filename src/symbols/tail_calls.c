/*
 * A function that ends by jumping to another leaves no frame. DWARF says whom each call site calls,
 * so where that is not the function in the next frame, the jumps between them can be worked out.
 */
#include "symbols/binary.h"

#include "base/macros.h"

#include <dwarf.h>

enum {
    MAX_NESTING = 128,
    MAX_VISITS = 64, /* Of functions, in one search: state machines jump about without end. */
};

/* The way from a called function to the callee. */
struct chain {
    size_t count;
    bool reaches; /* It may lead there. */
    struct lap_tail_call calls[LAP_MAX_TAIL_CALLS];
};

struct search {
    struct lap_binary *binary;
    Dwarf_Die callee; /* Zeroed if it lies in another binary. */
    unsigned visits;
};

typedef LAP_VEC(Dwarf_Die) site_list;

static uint64_t address_in(Dwarf_Die *die, unsigned name)
{
    Dwarf_Attribute attribute;
    Dwarf_Addr address;

    return dwarf_formaddr(dwarf_attr(die, name, &attribute), &address) == 0 ? address : 0;
}

/* The address after the site's instruction, or at least within it plus one; 0 if unknown. */
static uint64_t address_after(Dwarf_Die *site)
{
    uint64_t after =
        address_in(site, dwarf_tag(site) == DW_TAG_call_site ? DW_AT_call_return_pc : DW_AT_low_pc);
    uint64_t at = address_in(site, DW_AT_call_pc);

    return after ? after : at ? at + 1 : 0;
}

/* Lists the sites that return to an address, or with 0 those that are jumps. */
static void list_sites(Dwarf_Die *scope, uint64_t return_address, unsigned depth, site_list *out)
{
    Dwarf_Die die;

    if (depth > MAX_NESTING || dwarf_child(scope, &die) != 0)
        return;
    do {
        int tag = dwarf_tag(&die);

        if (tag == DW_TAG_lexical_block || tag == DW_TAG_inlined_subroutine)
            list_sites(&die, return_address, depth + 1, out);
        if (tag != DW_TAG_call_site && tag != DW_TAG_GNU_call_site)
            continue;

        bool jump =
            dwarf_hasattr(&die, DW_AT_call_tail_call) || dwarf_hasattr(&die, DW_AT_GNU_tail_call);
        if ((return_address ? !jump && address_after(&die) == return_address : jump) &&
            !LAP_VEC_PUSH(out, die))
            return;
    } while (dwarf_siblingof(&die, &die) == 0);
}

static const char *link_name(Dwarf_Die *function)
{
    const char *name = lap_die_string(function, DW_AT_linkage_name);

    return name ? name : lap_die_string(function, DW_AT_name);
}

/* By name too, since a compiler may split a function into parts that jump to each other. */
static bool is_callee(struct search *search, Dwarf_Die *function)
{
    const char *name = link_name(function);
    const char *callee = search->callee.addr ? link_name(&search->callee) : NULL;

    return function->addr == search->callee.addr || (name && callee && strcmp(name, callee) == 0);
}

static uint64_t entry_of(Dwarf_Die *function)
{
    Dwarf_Addr base, start, end;

    return dwarf_ranges(function, 0, &base, &start, &end) > 0 ? start : 0;
}

enum target {
    CALLEE,
    OTHER_FUNCTION,
    ELSEWHERE, /* In another binary, or in code without DWARF. */
    UNKNOWN,   /* Through a pointer. */
};

static enum target find_target(struct search *search, Dwarf_Die *site, Dwarf_Die *out)
{
    unsigned name = dwarf_tag(site) == DW_TAG_call_site ? DW_AT_call_origin : DW_AT_abstract_origin;
    Dwarf_Attribute attribute;

    if (!dwarf_formref_die(dwarf_attr(site, name, &attribute), out))
        return UNKNOWN;
    if (is_callee(search, out))
        return CALLEE;

    uint64_t entry = entry_of(out);
    if (!entry && link_name(out))
        entry = lap_binary_function_named(search->binary, link_name(out));
    if (!entry || !lap_binary_function_at(search->binary, entry, out))
        return ELSEWHERE;
    return is_callee(search, out) ? CALLEE : OTHER_FUNCTION;
}

/* Gives the jumps from `function` on, innermost first, as far as there is only one way. */
static struct chain follow(struct search *search, Dwarf_Die *function, size_t room)
{
    struct chain chain = {.reaches = true};
    site_list sites = {0};
    size_t ways = 0;

    if (!room || search->visits++ > MAX_VISITS)
        return chain;
    list_sites(function, 0, 0, &sites);
    LAP_VEC_FOR (site, &sites) {
        Dwarf_Die next;
        enum target target = find_target(search, site, &next);
        struct chain rest = {.reaches = target != ELSEWHERE || !search->callee.addr};

        if (target == OTHER_FUNCTION)
            rest = follow(search, &next, room - 1);
        if (!rest.reaches)
            continue;
        chain = rest;
        chain.calls[chain.count++] = (struct lap_tail_call){address_after(site), true};
        ways += address_after(site) ? 1 : 2;
    }
    LAP_VEC_FREE(&sites);
    if (ways > 1)
        chain = (struct chain){1, true, {{entry_of(function) + 1, false}}};
    chain.reaches = ways > 0;
    return chain;
}

static struct chain find_chain(struct search *search, uint64_t return_address)
{
    struct chain chain = {0};
    Dwarf_Die caller, called;
    site_list sites = {0};

    if (return_address && lap_binary_function_at(search->binary, return_address - 1, &caller))
        list_sites(&caller, return_address, 0, &sites);
    if (sites.count == 1 && find_target(search, sites.items, &called) == OTHER_FUNCTION)
        chain = follow(search, &called, LAP_MAX_TAIL_CALLS);
    LAP_VEC_FREE(&sites);
    return chain;
}

size_t lap_binary_tail_calls(struct lap_binary *binary, uint64_t return_address, uint64_t callee,
                             const struct lap_tail_call **out)
{
    uint64_t key = lap_hash(&callee, sizeof callee, return_address * 0x9e3779b97f4a7c15U);
    struct chain *chain = lap_map_get(&binary->tail_calls, key);
    struct search search = {.binary = binary};

    if (!chain) {
        chain = LAP_POOL_NEW(&binary->symbols->pool, struct chain, 1);
        if (!chain)
            return 0;
        if (!callee || lap_binary_function_at(binary, callee, &search.callee))
            *chain = find_chain(&search, return_address);
        lap_map_put(&binary->tail_calls, key, chain);
    }
    *out = chain->calls;
    return chain->count;
}

/* Whether the site names that very copy of a function, and not one that it was split from. */
static bool calls_exactly(struct lap_binary *binary, Dwarf_Die *site, Dwarf_Die *function)
{
    unsigned name = dwarf_tag(site) == DW_TAG_call_site ? DW_AT_call_origin : DW_AT_abstract_origin;
    Dwarf_Attribute attribute;
    Dwarf_Die origin;

    if (!dwarf_formref_die(dwarf_attr(site, name, &attribute), &origin))
        return false;

    uint64_t entry = entry_of(&origin);
    if (!entry && link_name(&origin))
        entry = lap_binary_function_named(binary, link_name(&origin));
    return entry && entry == entry_of(function);
}

bool lap_binary_direct_call(struct lap_binary *binary, uint64_t return_address, uint64_t callee,
                            Dwarf_Die *site)
{
    site_list sites = {0}, jumps = {0};
    Dwarf_Die caller, function;

    if (!lap_binary_function_at(binary, return_address - 1, &caller) ||
        !lap_binary_function_at(binary, callee, &function))
        return false;
    list_sites(&caller, return_address, 0, &sites);
    /* A function that jumps away may have come back to itself, with other arguments. */
    list_sites(&function, 0, 0, &jumps);

    bool certain =
        sites.count == 1 && !jumps.count && calls_exactly(binary, sites.items, &function);
    if (certain)
        *site = sites.items[0];
    LAP_VEC_FREE(&sites);
    LAP_VEC_FREE(&jumps);
    return certain;
}
