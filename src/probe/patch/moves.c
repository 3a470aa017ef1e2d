#include "probe/patch/moves.h"

#include "base/macros.h"

enum {
    MOST_BRANCHES = 32, /* That are moved to free one instruction. */
    MOST_STEPS = 2000,  /* Of one search. */
};

/* What a search may resort to. */
struct effort {
    unsigned depth; /* How long a chain of branches may be moved, each to free the one before. */
    enum {
        NO_ISLANDS,
        PADDING_ISLANDS,
        MADE_ISLANDS
    } islands;
    bool calls; /* A moved call makes the processor mispredict returns. */
};

/* From the fastest result to the slowest. */
static const struct effort efforts[] = {
    {0},
    {1},
    {0, PADDING_ISLANDS},
    {2, PADDING_ISLANDS},
    {0, MADE_ISLANDS},
    {0, NO_ISLANDS, true},
    {3, MADE_ISLANDS, true},
};

struct search {
    struct lap_moves *moves;
    struct effort effort;
    unsigned steps;
};

static uint8_t marks_at(const struct lap_moves *moves, uint64_t address)
{
    return lap_marks_at(moves->map, address);
}

static bool is_free_padding(const struct lap_moves *moves, uint64_t address)
{
    return (marks_at(moves, address) & (LAP_MARK_SPARE | LAP_MARK_TAKEN)) == LAP_MARK_SPARE;
}

static void add_marks(struct lap_moves *moves, uint64_t address, uint8_t marks)
{
    if (LAP_VEC_PUSH(&moves->changes, (struct lap_changed_mark){address, marks_at(moves, address)}))
        moves->map->marks[address - moves->map->image.code_start] |= marks;
    else
        moves->failed = true;
}

struct lap_moves_savepoint lap_moves_save(const struct lap_moves *moves)
{
    return (struct lap_moves_savepoint){moves->detours.count, moves->changes.count};
}

void lap_moves_roll_back(struct lap_moves *moves, struct lap_moves_savepoint to)
{
    moves->detours.count = to.detours;
    while (moves->changes.count > to.changes) {
        const struct lap_changed_mark *change = &moves->changes.items[--moves->changes.count];

        moves->map->marks[change->address - moves->map->image.code_start] = change->before;
    }
}

/* The instruction that runs into this one. */
static uint64_t previous(const struct lap_moves *moves, uint64_t address)
{
    do
        address--;
    while (!(marks_at(moves, address) & LAP_MARK_START));
    return address;
}

static size_t branches_to(const struct lap_moves *moves, uint64_t address,
                          const struct lap_branch **out)
{
    return marks_at(moves, address) & LAP_MARK_BRANCHED
               ? lap_flow_branches_into(moves->map, address, address + 1, out)
               : 0;
}

bool lap_moves_is_head(const struct lap_moves *moves, uint64_t address)
{
    const struct lap_branch *branches;
    uint8_t marks = marks_at(moves, address);

    if ((marks & LAP_MARK_PINNED) ||
        ((marks & LAP_MARK_FOLLOWS) &&
         !(marks_at(moves, previous(moves, address)) & LAP_MARK_MOVED)))
        return true;
    for (size_t i = branches_to(moves, address, &branches); i-- > 0;)
        if (!(marks_at(moves, branches[i].from) & LAP_MARK_MOVED))
            return true;
    return false;
}

/* Marks an instruction as moved, without a thought for its patch. Returns its size, or 0. */
static unsigned lift(struct search *search, uint64_t address)
{
    struct lap_moves *moves = search->moves;
    const struct lap_region *region = lap_image_region_at(&moves->map->image, address);
    uint8_t marks = marks_at(moves, address);
    struct lap_instruction instruction;

    if (++search->steps > MOST_STEPS || !region || region->is_unclear ||
        (marks & (LAP_MARK_START | LAP_MARK_SPARE)) != LAP_MARK_START ||
        !lap_flow_decode(moves->map, address, &instruction) || instruction.is_fixed)
        return 0;
    if (marks & LAP_MARK_MOVED)
        return instruction.size;
    if (instruction.flow == LAP_FLOW_CALL && !search->effort.calls)
        return 0;
    add_marks(moves, address, LAP_MARK_MOVED);
    return instruction.size;
}

/* NOLINTBEGIN(misc-no-recursion): the effort's depth and MOST_STEPS bound it. */

static bool settle(struct search *search, uint64_t address, unsigned depth);

static bool lift_and_settle(struct search *search, uint64_t address, unsigned depth)
{
    return (marks_at(search->moves, address) & LAP_MARK_MOVED) ||
           (lift(search, address) && settle(search, address, depth));
}

/* Moves all that leads to a moved instruction, so that it is no head. */
static bool absorb(struct search *search, uint64_t address, unsigned depth)
{
    const struct lap_branch *branches;
    uint8_t marks = marks_at(search->moves, address);
    size_t count = branches_to(search->moves, address, &branches);

    if ((marks & LAP_MARK_PINNED) || count > MOST_BRANCHES)
        return false;
    for (size_t i = 0; i < count; i++)
        if (!(marks_at(search->moves, branches[i].from) & LAP_MARK_MOVED) &&
            (!depth || !lift_and_settle(search, branches[i].from, depth - 1)))
            return false;
    return !(marks & LAP_MARK_FOLLOWS) ||
           lift_and_settle(search, previous(search->moves, address), depth);
}

/* Frees `size` bytes from a head on. */
static bool make_room(struct search *search, uint64_t head, uint64_t size, unsigned depth)
{
    struct lap_moves *moves = search->moves;

    for (uint64_t address = head; address < head + size;) {
        unsigned length = 1;

        if (is_free_padding(moves, address))
            add_marks(moves, address, LAP_MARK_TAKEN);
        else if (!(length = lift(search, address)) ||
                 (address != head && !absorb(search, address, depth)))
            return false;
        address += length;
    }
    return true;
}

/*
 * The end of the longest stretch of padding in [first, end), or 0. Its start is left for the return
 * that comes before it.
 */
static uint64_t find_island(const struct lap_moves *moves, uint64_t first, uint64_t end)
{
    const unsigned size = moves->map->processor->jump_size;
    unsigned length = 0, best = size - 1;
    uint64_t island = 0;

    for (uint64_t address = first; address < end; address++) {
        length = is_free_padding(moves, address) ? length + 1 : 0;
        if (length > best) {
            best = length;
            island = address + 1 - size;
        }
    }
    return island;
}

/* Code that is not aligned has no padding. Moving two jumps' worth of it leaves room for one. */
static uint64_t make_island(struct search *search, uint64_t head, uint64_t first, uint64_t end)
{
    struct lap_moves *moves = search->moves;
    const struct lap_region *region = lap_image_region_at(&moves->map->image, head);
    const uint64_t size = moves->map->processor->jump_size;
    struct lap_moves_savepoint start = lap_moves_save(moves);

    /* The head's own function is tried first, since the others may have no hooks. */
    for (int own = 1; own >= 0; own--) {
        for (uint64_t host = first; host + 2 * size <= end; host++) {
            bool is_free = (marks_at(moves, host) & LAP_MARK_START) &&
                           (host >= region->start && host < region->end) == own;

            for (uint64_t i = 0; is_free && i < 2 * size; i++)
                is_free = !(marks_at(moves, host + i) & (LAP_MARK_TAKEN | LAP_MARK_SPARE));
            if (is_free && make_room(search, host, 2 * size, 0))
                return host + size;
            lap_moves_roll_back(moves, start);
        }
    }
    return 0;
}

/* Finds room for a jump within a short one's reach. */
static bool take_island(struct search *search, uint64_t head)
{
    struct lap_moves *moves = search->moves;
    const struct lap_processor *processor = moves->map->processor;
    const struct lap_image_section *section = lap_image_section_at(&moves->map->image, head);
    uint64_t first = head - LAP_MIN(processor->short_reach, head - section->address);
    uint64_t end = LAP_MIN(head + processor->short_reach, section->address + section->size);
    uint64_t island = find_island(moves, first, end);

    if (!island && search->effort.islands == MADE_ISLANDS)
        island = make_island(search, head, first, end);
    if (!island)
        return false;
    for (unsigned i = 0; i < processor->jump_size; i++)
        add_marks(moves, island + i, LAP_MARK_TAKEN);
    moves->failed |= !LAP_VEC_PUSH(&moves->detours, (struct lap_detour){head, island});
    return true;
}

/* Sees to it that a moved instruction either has room for a patch or needs none. */
static bool settle(struct search *search, uint64_t address, unsigned depth)
{
    struct lap_moves *moves = search->moves;
    const struct lap_processor *processor = moves->map->processor;
    struct lap_moves_savepoint start = lap_moves_save(moves);

    if (!lap_moves_is_head(moves, address) ||
        make_room(search, address, processor->jump_size, depth))
        return true;
    lap_moves_roll_back(moves, start);
    if (absorb(search, address, depth))
        return true;
    lap_moves_roll_back(moves, start);
    return search->effort.islands && processor->short_jump_size &&
           make_room(search, address, processor->short_jump_size, depth) &&
           take_island(search, address);
}

/* NOLINTEND(misc-no-recursion) */

bool lap_moves_add(struct lap_moves *moves, uint64_t address)
{
    struct lap_moves_savepoint start = lap_moves_save(moves);

    for (size_t i = 0; i < LAP_COUNT(efforts); i++) {
        if (lift_and_settle(&(struct search){moves, efforts[i]}, address, efforts[i].depth))
            return true;
        lap_moves_roll_back(moves, start);
    }
    return false;
}

bool lap_moves_add_trap(struct lap_moves *moves, uint64_t address)
{
    if (!lift(&(struct search){moves, {.calls = true}}, address))
        return false;
    moves->failed |= !LAP_VEC_PUSH(&moves->detours, (struct lap_detour){address});
    return true;
}

void lap_moves_free(struct lap_moves *moves)
{
    LAP_VEC_FREE(&moves->detours);
    LAP_VEC_FREE(&moves->changes);
}
