/*
 * Disassembles a whole binary once, since a branch into a function can come from anywhere in it.
 *
 * Indirect jumps are not followed. Instead, everything that could be one's destination is pinned:
 * each address of code that lies in data or is taken by an instruction, and each entry of whatever
 * looks like a table of distances. A function that computes a destination in any other way has all
 * of its instructions pinned.
 */
#include "probe/patch/flow.h"

#include "base/macros.h"
#include "base/search.h"

#ifndef SHT_RELR
#define SHT_RELR 19
#endif

struct sweep {
    struct lap_flow_map *map;
    lap_instructions list;
    lap_addresses dead_ends;                /* Just after instructions that never go on. */
    lap_addresses references;               /* Addresses outside the code that instructions take. */
    lap_addresses labels;                   /* And inside it. */
    LAP_VEC(struct lap_region *) computing; /* Those with a jump by arithmetic. */
    const struct lap_image_section *restartable;
};

static void mark(struct lap_flow_map *map, uint64_t address, uint8_t marks)
{
    if (address >= map->image.code_start && address < map->image.code_end)
        map->marks[address - map->image.code_start] |= marks;
}

static bool is_code(const struct lap_flow_map *map, uint64_t address)
{
    return address >= map->image.code_start && address <= map->image.code_end;
}

static bool decode_in(const struct lap_flow_map *map, const struct lap_image_section *section,
                      uint64_t address, uint64_t end, struct lap_instruction *out)
{
    return map->processor->decode(map->decoder, section->bytes + (address - section->address),
                                  end - address, address, out);
}

bool lap_flow_decode(const struct lap_flow_map *map, uint64_t address, struct lap_instruction *out)
{
    const struct lap_image_section *section = lap_image_section_at(&map->image, address);

    return section && decode_in(map, section, address, section->address + section->size, out);
}

bool lap_flow_decode_region(const struct lap_flow_map *map, struct lap_region *region,
                            lap_instructions *list)
{
    const struct lap_image_section *section = lap_image_section_at(&map->image, region->start);
    uint64_t end = LAP_MIN(region->end, section->address + section->size);

    list->count = 0;
    for (uint64_t address = region->start; address < end;) {
        if (!LAP_VEC_RESERVE(list, list->count + 1))
            return false;
        if (decode_in(map, section, address, end, &list->items[list->count])) {
            address += list->items[list->count++].size;
        } else {
            region->is_unclear = true;
            address++;
        }
    }
    return true;
}

static bool note_operands(struct sweep *sweep, struct lap_region *region,
                          const struct lap_instruction *instruction)
{
    struct lap_flow_map *map = sweep->map;
    uint64_t reference = instruction->reference;

    if (!map->image.is_position_independent && is_code(map, instruction->constant) &&
        !LAP_VEC_PUSH(&sweep->labels, instruction->constant))
        return false;
    /* The kernel restarts such a sequence only if it finds the thread at its original address. */
    if (sweep->restartable && reference - sweep->restartable->address < sweep->restartable->size)
        region->is_unclear = true;
    if (!reference)
        return true;
    if (!instruction->takes_address) {
        struct lap_region *read = is_code(map, reference) && !instruction->is_padding
                                      ? lap_image_region_at(&map->image, reference)
                                      : NULL;

        mark(map, reference, LAP_MARK_PINNED);
        if (read)
            read->is_unclear = true;
        return true;
    }
    /* Hand-written code keeps its tables among its instructions, so a label may be one too. */
    return LAP_VEC_PUSH(&sweep->references, reference) &&
           (!is_code(map, reference) || LAP_VEC_PUSH(&sweep->labels, reference));
}

static bool note_flow(struct sweep *sweep, const struct lap_instruction *instruction)
{
    struct lap_flow_map *map = sweep->map;
    uint64_t next = instruction->address + instruction->size;

    mark(map, instruction->address, LAP_MARK_START);
    if (instruction->flow == LAP_FLOW_CALL) {
        mark(map, instruction->target, LAP_MARK_PINNED);
        mark(map, next, LAP_MARK_PINNED);
        return true;
    }
    if (lap_falls_through(instruction))
        mark(map, next, LAP_MARK_FOLLOWS);
    else if (!LAP_VEC_PUSH(&sweep->dead_ends, next))
        return false;
    if (!instruction->target)
        return true;
    mark(map, instruction->target, LAP_MARK_BRANCHED);
    return LAP_VEC_PUSH(&map->branches,
                        (struct lap_branch){instruction->address, instruction->target});
}

/* `region` may be a stretch between the known ones: padding, data, or code without a name. */
static bool sweep_region(struct sweep *sweep, struct lap_region *region, bool is_known)
{
    struct lap_flow_map *map = sweep->map;
    bool computes = false;

    if (!lap_flow_decode_region(map, region, &sweep->list))
        return false;
    if (is_known)
        mark(map, region->start, LAP_MARK_PINNED);
    for (size_t i = 0; i < sweep->list.count; i++) {
        const struct lap_instruction *instruction = &sweep->list.items[i];

        if (!note_flow(sweep, instruction) || !note_operands(sweep, region, instruction))
            return false;
        computes = computes || (instruction->flow == LAP_FLOW_INDIRECT_JUMP &&
                                map->processor->jump_source(map->decoder, sweep->list.items, i) ==
                                    LAP_JUMP_BY_ARITHMETIC);
    }
    return !computes || !is_known || LAP_VEC_PUSH(&sweep->computing, region);
}

static bool sweep_section(struct sweep *sweep, const struct lap_image_section *section)
{
    struct lap_image *image = &sweep->map->image;
    uint64_t address = section->address, end = section->address + section->size;
    size_t next = LAP_PARTITION(i, image->regions.count, image->regions.items[i].start < address);

    for (; next < image->regions.count && image->regions.items[next].start < end; next++) {
        struct lap_region *region = &image->regions.items[next];

        if ((address < region->start &&
             !sweep_region(sweep, &(struct lap_region){address, region->start}, false)) ||
            !sweep_region(sweep, region, true))
            return false;
        address = region->end;
    }
    return address >= end || sweep_region(sweep, &(struct lap_region){address, end}, false);
}

static void pin_label(struct lap_flow_map *map, uint64_t address)
{
    struct lap_region *region = lap_image_region_at(&map->image, address);

    mark(map, address, LAP_MARK_PINNED);
    if (region && region->start != address && (lap_marks_at(map, address) & LAP_MARK_START))
        region->has_labels = true;
}

/* In code that can lie anywhere, a stored address needs a relocation. */
static void pin_stored_addresses(struct lap_flow_map *map)
{
    bool in_place = false;

    LAP_VEC_FOR (section, &map->image.sections)
        in_place |= section->type == SHT_RELR;
    LAP_VEC_FOR (section, &map->image.sections) {
        bool holds_some = !map->image.is_position_independent || section->type == SHT_RELA ||
                          (in_place && section->is_writable);
        uint64_t word;

        if (section->is_code || !holds_some)
            continue;
        for (size_t at = -section->address % 8; at + 8 <= section->size; at += 8) {
            memcpy(&word, section->bytes + at, sizeof word);
            if (is_code(map, word))
                pin_label(map, word);
        }
    }
}

/* A table has no stated end. It goes on at least to the next address that anything refers to. */
static void pin_table(struct lap_flow_map *map, uint64_t table, uint64_t next_reference)
{
    const struct lap_image_section *section = lap_image_section_at(&map->image, table);
    int32_t distance;

    for (uint64_t at = table; section && at - section->address + 4 <= section->size; at += 4) {
        memcpy(&distance, section->bytes + (at - section->address), sizeof distance);

        uint64_t target = table + (uint64_t)(int64_t)distance;
        bool is_start = lap_marks_at(map, target) & LAP_MARK_START;
        if (!is_code(map, target) || (!is_start && (at >= next_reference || at == table)))
            return;

        struct lap_region *region = is_start ? lap_image_region_at(&map->image, target) : NULL;
        mark(map, target, LAP_MARK_PINNED);
        if (region && at < next_reference)
            region->has_table = true;
    }
}

static int compare_addresses(const void *left, const void *right)
{
    const uint64_t *a = left, *b = right;

    return (*a > *b) - (*a < *b);
}

static void pin_indirect_targets(struct sweep *sweep)
{
    struct lap_flow_map *map = sweep->map;
    const uint64_t *references = sweep->references.items;

    LAP_VEC_FOR (function, &map->image.functions)
        mark(map, function->address, LAP_MARK_PINNED);
    LAP_VEC_FOR (pad, &map->image.landing_pads)
        mark(map, *pad, LAP_MARK_PINNED);
    LAP_VEC_FOR (label, &sweep->labels)
        pin_label(map, *label);
    pin_stored_addresses(map);

    LAP_VEC_SORT(&sweep->references, compare_addresses);
    for (size_t i = 0; i < sweep->references.count; i++) {
        uint64_t next = i + 1 < sweep->references.count ? references[i + 1] : UINT64_MAX;

        if (next != references[i])
            pin_table(map, references[i], next);
    }
    LAP_VEC_FOR (computing, &sweep->computing) {
        const struct lap_region *region = *computing;

        if (!region->has_table || region->has_labels)
            for (uint64_t address = region->start; address < region->end; address++)
                if (lap_marks_at(map, address) & LAP_MARK_START)
                    mark(map, address, LAP_MARK_PINNED);
    }
}

/* Padding is spare up to the first instruction that anything leads to. */
static void mark_spare_after(struct lap_flow_map *map, uint64_t address)
{
    struct lap_instruction instruction;

    while ((lap_marks_at(map, address) & (LAP_MARK_START | LAP_MARK_BRANCHED | LAP_MARK_PINNED)) ==
               LAP_MARK_START &&
           lap_flow_decode(map, address, &instruction) && instruction.is_padding)
        for (uint64_t end = address + instruction.size; address < end; address++)
            mark(map, address, LAP_MARK_SPARE);
    if (!lap_marks_at(map, address))
        return;
    map->marks[address - map->image.code_start] &= ~LAP_MARK_FOLLOWS;
    /* Code that no branch leads to is reached in a way that was not seen. */
    if (!(lap_marks_at(map, address) & LAP_MARK_BRANCHED))
        mark(map, address, LAP_MARK_PINNED);
}

static int compare_branches(const void *left, const void *right)
{
    const struct lap_branch *a = left, *b = right;

    return a->to != b->to ? compare_addresses(&a->to, &b->to)
                          : compare_addresses(&a->from, &b->from);
}

static void find_overlaps(struct lap_flow_map *map)
{
    LAP_VEC_FOR (branch, &map->branches) {
        struct lap_region *region = lap_marks_at(map, branch->to) & LAP_MARK_START
                                        ? NULL
                                        : lap_image_region_at(&map->image, branch->to);

        if (region && lap_image_region_at(&map->image, branch->from))
            region->is_unclear = true;
    }
}

static bool sweep_all(struct sweep *sweep)
{
    struct lap_flow_map *map = sweep->map;

    LAP_VEC_FOR (section, &map->image.sections)
        if (section->is_code && !sweep_section(sweep, section))
            return false;
    LAP_VEC_SORT(&map->branches, compare_branches);
    find_overlaps(map);
    pin_indirect_targets(sweep);
    LAP_VEC_FOR (address, &sweep->dead_ends)
        mark_spare_after(map, *address);
    return true;
}

bool lap_flow_read(struct lap_flow_map *map)
{
    const struct lap_processor *processor = map->processor;
    struct sweep sweep = {map, .restartable = lap_image_section_named(&map->image, "__rseq_cs")};
    uint64_t size = map->image.code_end - map->image.code_start;

    map->marks = calloc(size, 1);
    if (!map->marks || !lap_image_read_regions(&map->image))
        return false;
    /* Where every instruction has room for its own jump, it does not matter what leads to it. */
    if (processor->jump_size == processor->alignment) {
        for (uint64_t at = 0; at < size; at += processor->alignment)
            map->marks[at] = LAP_MARK_START | LAP_MARK_PINNED;
        pin_stored_addresses(map);
        return true;
    }

    bool done = sweep_all(&sweep);
    LAP_VEC_FREE(&sweep.list);
    LAP_VEC_FREE(&sweep.dead_ends);
    LAP_VEC_FREE(&sweep.references);
    LAP_VEC_FREE(&sweep.labels);
    LAP_VEC_FREE(&sweep.computing);
    return done;
}

size_t lap_flow_branches_into(const struct lap_flow_map *map, uint64_t start, uint64_t end,
                              const struct lap_branch **out)
{
    const struct lap_branch *all = map->branches.items;
    size_t first = LAP_PARTITION(i, map->branches.count, all[i].to < start);

    *out = all ? all + first : NULL;
    return LAP_PARTITION(i, map->branches.count, all[i].to < end) - first;
}
