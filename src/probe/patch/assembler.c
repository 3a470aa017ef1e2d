#include "probe/patch/assembler.h"

void lap_assembler_free(struct lap_assembler *code)
{
    LAP_VEC_FREE(&code->bytes);
    LAP_VEC_FREE(&code->labels);
    LAP_VEC_FREE(&code->fixups);
    LAP_VEC_FREE(&code->local_fixups);
    LAP_VEC_FREE(&code->origins);
}

size_t lap_assembler_labels(struct lap_assembler *code, size_t count)
{
    size_t first = code->labels.count;

    for (size_t i = 0; i < count && !code->failed; i++)
        code->failed = !LAP_VEC_PUSH(&code->labels, 0);
    return first;
}

void lap_assembler_bind(struct lap_assembler *code, size_t label)
{
    if (!code->failed)
        code->labels.items[label] = (uint32_t)code->bytes.count;
}

void lap_assembler_put(struct lap_assembler *code, const void *bytes, size_t size)
{
    code->failed = code->failed || !LAP_VEC_RESERVE(&code->bytes, code->bytes.count + size);
    if (code->failed || !size)
        return;
    memcpy(code->bytes.items + code->bytes.count, bytes, size);
    code->bytes.count += size;
}

void lap_assembler_refer(struct lap_assembler *code, size_t back, enum lap_link link,
                         struct lap_code_place target, bool is_jump)
{
    uint32_t offset = (uint32_t)(code->bytes.count - back);

    if (target.space == LAP_TO_MODULE)
        code->failed |= !LAP_VEC_PUSH(&code->fixups,
                                      (struct lap_plan_fixup){target.value, offset, link, is_jump});
    else
        code->failed |=
            !LAP_VEC_PUSH(&code->local_fixups, (struct lap_local_fixup){target, offset, link});
}

void lap_assembler_stand_for(struct lap_assembler *code, uint64_t origin, unsigned pushed)
{
    struct lap_moved_origin entry = {code->bytes.count % LAP_MOVED_PAGE, (uint16_t)pushed,
                                     (uint32_t)(origin - code->base)};

    code->origin = origin;
    if (code->origins.count) {
        struct lap_moved_origin last = code->origins.items[code->origins.count - 1];

        if (last.pushed == entry.pushed && last.distance == entry.distance)
            return;
        code->origins.count -= last.offset == entry.offset;
    }
    code->failed |= !LAP_VEC_PUSH(&code->origins, entry);
}

static size_t free_in_page(const struct lap_assembler *code)
{
    return LAP_MOVED_PAGE - code->bytes.count % LAP_MOVED_PAGE - sizeof(struct lap_moved_footer) -
           code->origins.count * sizeof(struct lap_moved_origin);
}

bool lap_assembler_has_room(const struct lap_assembler *code)
{
    const size_t piece = LAP_LONGEST_PIECE + LAP_ORIGINS_IN_PIECE * sizeof(struct lap_moved_origin);

    return free_in_page(code) >= piece + LAP_PLAN_MAX_PATCH + sizeof(struct lap_moved_origin);
}

void lap_assembler_end_page(struct lap_assembler *code)
{
    static const uint8_t unused[LAP_MOVED_PAGE];
    struct lap_moved_footer footer = {.count = code->origins.count};

    if (!code->origins.count)
        return;
    memcpy(footer.magic, LAP_MOVED_MAGIC, sizeof footer.magic);
    lap_assembler_put(code, unused, free_in_page(code));
    while (code->origins.count)
        lap_assembler_put(code, &code->origins.items[--code->origins.count],
                          sizeof(struct lap_moved_origin));
    lap_assembler_put(code, &footer, sizeof footer);
    lap_assembler_refer(code, sizeof footer, LAP_LINK_ABSOLUTE_64,
                        (struct lap_code_place){LAP_TO_MODULE, code->base}, false);
}

void lap_assembler_link(struct lap_assembler *code, uint32_t hooks_offset)
{
    if (code->failed)
        return;
    LAP_VEC_FOR (fixup, &code->local_fixups)
        lap_link(fixup->link, code->bytes.items + fixup->offset, fixup->offset,
                 fixup->target.space == LAP_TO_LABEL
                     ? code->labels.items[fixup->target.value]
                     : hooks_offset + fixup->target.value * LAP_PLAN_HOOK_ROOM);
}
