/* Finds a type by the name that the source gave it. */
#include "symbols/types.h"

#include "base/macros.h"
#include "base/parse.h"
#include "symbols/binary.h"
#include "symbols/containers.h"
#include "symbols/scopes.h"

#include <dwarf.h>

enum {
    MAX_NESTING = 32,
    MAX_QUALIFIERS = 8,
    LAYOUT_DEPTH = 3,
    LAYOUT_MEMBERS = 4096,
};

struct query {
    int tag;                        /* That a keyword asked for, or 0. */
    uint64_t parts[MAX_QUALIFIERS]; /* The spellings of the names between "::". */
    size_t part_count;
    uint64_t size;
    enum lap_type_search result;
    struct lap_c_type type;
};

/* The named namespaces and classes around an entry. */
struct scope {
    const char *name;
    const struct scope *outer;
};

static bool take_keyword(struct lap_text *text, const char *word)
{
    size_t length = strlen(word);

    if (text->size <= length || memcmp(text->start, word, length) != 0 ||
        text->start[length] != ' ')
        return false;
    *text = lap_text_trim((struct lap_text){text->start + length, text->size - length});
    return true;
}

/*
 * A hash that is the same however a type is spaced, and its words ordered: what the source calls
 * Box<unsigned long>, gcc calls Box<long unsigned int>.
 */
static uint64_t spelling_of(struct lap_text name)
{
    uint64_t hash = 0, words = 0;

    for (size_t at = 0, end; at < name.size; at = LAP_MAX(end, at + 1)) {
        for (end = at; end < name.size && !strchr(" <>,*&[]()", name.start[end]);)
            end++;

        struct lap_text word = {name.start + at, end - at};
        if (word.size && !lap_text_is(word, "int"))
            words += lap_hash(word.start, word.size, 0);
        if (!word.size && *word.start != ' ') {
            hash = lap_hash(word.start, 1, hash + words);
            words = 0;
        }
    }
    return hash + words;
}

static void parse_name(const char *name, struct query *query)
{
    struct lap_text text = lap_text_trim(lap_text_of(name));
    size_t start = 0;
    int depth = 0;

    while (take_keyword(&text, "const") || take_keyword(&text, "volatile"))
        ;
    if (text.size > 6 && memcmp(text.start + text.size - 6, " const", 6) == 0)
        text.size -= 6;
    query->tag = take_keyword(&text, "struct") || take_keyword(&text, "class")
                     ? DW_TAG_structure_type
                 : take_keyword(&text, "union") ? DW_TAG_union_type
                 : take_keyword(&text, "enum")  ? DW_TAG_enumeration_type
                                                : 0;
    for (size_t i = 0; i + 1 < text.size && query->part_count + 1 < MAX_QUALIFIERS; i++) {
        depth += (text.start[i] == '<') - (text.start[i] == '>');
        if (depth || text.start[i] != ':' || text.start[i + 1] != ':')
            continue;
        if (i > start)
            query->parts[query->part_count++] =
                spelling_of((struct lap_text){text.start + start, i - start});
        start = ++i + 1;
    }
    query->parts[query->part_count++] =
        spelling_of((struct lap_text){text.start + start, text.size - start});
}

static bool is_spelled(uint64_t spelling, const char *name)
{
    char simple[1024];

    if (spelling == spelling_of(lap_text_of(name)))
        return true;
    if (!strchr(name, ',') || !memccpy(simple, name, '\0', sizeof simple))
        return false;
    lap_container_simplify_name(simple);
    return spelling == spelling_of(lap_text_of(simple));
}

static bool is_named(const struct query *query, const struct scope *scope)
{
    size_t left = query->part_count;

    for (; left && scope; left--, scope = scope->outer)
        if (!is_spelled(query->parts[left - 1], scope->name))
            return false;
    return !left;
}

static bool peel(Dwarf_Die *type)
{
    Dwarf_Attribute attribute;

    if (dwarf_peel_type(type, type) != 0)
        return false;
    /* With -fdebug-types-section, the entry only points to the definition. */
    return !dwarf_attr(type, DW_AT_signature, &attribute) || dwarf_formref_die(&attribute, type);
}

bool lap_die_type(Dwarf_Die *die, Dwarf_Die *out)
{
    Dwarf_Attribute attribute;

    return dwarf_formref_die(dwarf_attr_integrate(die, DW_AT_type, &attribute), out) && peel(out);
}

uint64_t lap_die_number(Dwarf_Die *die, unsigned name, uint64_t absent)
{
    Dwarf_Attribute attribute;
    Dwarf_Word value;

    return dwarf_formudata(dwarf_attr(die, name, &attribute), &value) == 0 ? value : absent;
}

bool lap_die_member_place(Dwarf_Die *member, Dwarf_Die *type, uint64_t *first_bit, uint64_t *bits)
{
    Dwarf_Attribute attribute;
    Dwarf_Op *ops;
    size_t count;

    *bits = lap_die_number(member, DW_AT_bit_size, 0);
    *first_bit = lap_die_number(member, DW_AT_data_bit_offset, 0);
    /* Before DWARF 5, a bit field is measured from the top of its storage unit. */
    if (dwarf_hasattr(member, DW_AT_bit_offset)) {
        uint64_t unit = lap_die_number(member, DW_AT_byte_size, (uint64_t)dwarf_bytesize(type));

        *first_bit = 8 * unit - lap_die_number(member, DW_AT_bit_offset, 0) - *bits;
    }
    if (dwarf_attr(member, DW_AT_data_member_location, &attribute)) {
        if (dwarf_getlocation(&attribute, &ops, &count) != 0 || count != 1 ||
            ops[0].atom != DW_OP_plus_uconst)
            return false;
        *first_bit += 8 * ops[0].number;
    }
    return true;
}

static uint64_t hash_layout(Dwarf_Die *type, unsigned depth, unsigned *budget, uint64_t hash)
{
    Dwarf_Word facts[2] = {lap_die_number(type, DW_AT_encoding, 0), 0};
    Dwarf_Die member, inner;

    dwarf_aggregate_size(type, &facts[1]);
    hash = lap_hash(facts, sizeof facts, hash);
    if (!depth || dwarf_child(type, &member) != 0)
        return hash;
    do {
        const char *name = dwarf_diename(&member);
        int tag = dwarf_tag(&member);

        if ((tag != DW_TAG_member && tag != DW_TAG_inheritance && tag != DW_TAG_enumerator) ||
            dwarf_hasattr(&member, DW_AT_declaration) || !*budget)
            continue;
        --*budget;
        /*
         * Compilers describe the place of a bit field in different ways; its width they agree on.
         */
        facts[0] = lap_die_number(&member, DW_AT_bit_size, 0);
        facts[1] = facts[0] ? 0 : lap_die_number(&member, DW_AT_data_member_location, 0);
        hash = lap_hash(facts, sizeof facts, lap_hash(name, name ? strlen(name) : 0, hash));
        if (lap_die_type(&member, &inner))
            hash = hash_layout(&inner, depth - 1, budget, hash);
    } while (dwarf_siblingof(&member, &member) == 0);
    return hash;
}

static void consider(struct query *query, Dwarf_Die die)
{
    unsigned budget = LAYOUT_MEMBERS;
    Dwarf_Word size;

    if (!peel(&die) || dwarf_aggregate_size(&die, &size) != 0 || size != query->size)
        return;

    struct lap_c_type type = {die, hash_layout(&die, LAYOUT_DEPTH, &budget, 0)};
    if (query->result == LAP_TYPE_MISSING) {
        query->result = LAP_TYPE_FOUND;
        query->type = type;
    } else if (!lap_c_type_equal(&query->type, &type)) {
        query->result = LAP_TYPE_AMBIGUOUS;
    }
}

static void search(struct query *query, Dwarf_Die *parent, const struct scope *outer,
                   unsigned depth)
{
    Dwarf_Die die;

    if (depth > MAX_NESTING || dwarf_child(parent, &die) != 0)
        return;
    do {
        int tag = dwarf_tag(&die) == DW_TAG_class_type ? DW_TAG_structure_type : dwarf_tag(&die);
        bool is_class = tag == DW_TAG_structure_type || tag == DW_TAG_union_type;
        bool is_type = is_class || tag == DW_TAG_typedef || tag == DW_TAG_enumeration_type ||
                       tag == DW_TAG_base_type;
        /* Source code need not name an inline namespace. */
        bool is_scope = tag == DW_TAG_namespace && !dwarf_hasattr(&die, DW_AT_export_symbols);
        struct scope scope = {is_type || is_scope ? dwarf_diename(&die) : NULL, outer};

        if (is_type && scope.name && (!query->tag || query->tag == tag) && is_named(query, &scope))
            consider(query, die);
        if (is_class || tag == DW_TAG_namespace || tag == DW_TAG_subprogram ||
            tag == DW_TAG_lexical_block)
            search(query, &die, scope.name ? &scope : outer, depth + 1);
    } while (dwarf_siblingof(&die, &die) == 0);
}

static void search_units(struct query *query, Dwarf *dwarf)
{
    Dwarf_Die root;

    for (Dwarf_CU *at = NULL; lap_dwarf_next_root(dwarf, &at, &root);)
        search(query, &root, NULL, 0);
}

enum lap_type_search lap_binary_find_type(struct lap_binary *binary, const char *name,
                                          uint64_t size, const struct lap_c_type **out)
{
    uint64_t key = lap_hash(name, strlen(name), lap_hash(&size, sizeof size, 0));
    struct query *query = lap_map_get(&binary->types, key);

    if (!query) {
        query = LAP_POOL_NEW(&binary->symbols->pool, struct query, 1);
        if (!query)
            return LAP_TYPE_MISSING;
        query->size = size;
        parse_name(name, query);
        search_units(query, lap_binary_dwarf(binary));
        /* The shared file holds other programs' types too, so it comes second. */
        if (query->result == LAP_TYPE_MISSING)
            search_units(query, binary->shared_dwarf);
        lap_map_put(&binary->types, key, query);
    }
    *out = &query->type;
    return query->result;
}

bool lap_c_type_equal(const struct lap_c_type *a, const struct lap_c_type *b)
{
    return a->layout == b->layout;
}
