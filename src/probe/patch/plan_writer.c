#include "probe/patch/plan_writer.h"

#include "base/macros.h"

#include <elfutils/libdwelf.h>

enum {
    MOST_SEGMENTS = 16,
    LARGEST_PLAN = 1 << 30,
};

static void identify_module(const struct lap_image *image, struct lap_plan_header *header)
{
    const void *build_id;
    ssize_t size = dwelf_elf_gnu_build_id(image->elf, &build_id);
    GElf_Phdr segment;

    header->low = UINT64_MAX;
    for (int i = 0; gelf_getphdr(image->elf, i, &segment); i++) {
        if (segment.p_type == PT_LOAD) {
            header->low = LAP_MIN(header->low, segment.p_vaddr);
            header->high = LAP_MAX(header->high, segment.p_vaddr + segment.p_memsz);
        }
    }
    if (size <= 0 || size > LAP_PLAN_MAX_BUILD_ID)
        return;
    LAP_VEC_FOR (section, &image->sections) {
        const uint8_t *found = section->type == SHT_NOTE
                                   ? memmem(section->bytes, section->size, build_id, (size_t)size)
                                   : NULL;

        if (found) {
            header->build_id_address = section->address + (uint64_t)(found - section->bytes);
            header->build_id_size = (uint32_t)size;
            memcpy(header->build_id, build_id, (size_t)size);
        }
    }
}

static size_t find_segments(const struct lap_image *image, struct lap_plan_segment *out)
{
    struct lap_segment segment;
    size_t count = 0;

    for (size_t i = 0; count < MOST_SEGMENTS && lap_binary_segment(image->binary, i, &segment); i++)
        if (segment.code)
            out[count++] = (struct lap_plan_segment){segment.address, segment.size};
    return count;
}

#define BYTES_OF(vec)                                                                              \
    {                                                                                              \
        (vec)->items, (vec)->count *LAP_VEC_ITEM_SIZE(vec)                                         \
    }

int lap_plan_write(const struct lap_image *image, const struct lap_plan_parts *parts,
                   struct lap_plan_bytes *out, struct lap_error *err)
{
    struct lap_plan_segment segments[MOST_SEGMENTS];
    const struct {
        const void *data;
        size_t size;
    } contents[LAP_PLAN_PARTS] = {
        [LAP_PLAN_CODE] = BYTES_OF(&parts->code->bytes),
        [LAP_PLAN_FIXUPS] = BYTES_OF(&parts->code->fixups),
        [LAP_PLAN_SEGMENTS] = {segments, find_segments(image, segments) * sizeof *segments},
        [LAP_PLAN_PATCHES] = BYTES_OF(&parts->patches),
        [LAP_PLAN_COPIES] = BYTES_OF(&parts->copies),
        [LAP_PLAN_HOOKS] = BYTES_OF(&parts->hooks),
        [LAP_PLAN_DATA] = {parts->data, parts->data_size},
    };
    struct lap_plan_header header = {
        .version = LAP_PLAN_VERSION,
        .machine = (uint16_t)image->machine,
        .flags = parts->flags,
        .size = sizeof header,
        .hooks_offset = (uint32_t)parts->hooks_offset,
        .mapping_size = (uint32_t)parts->mapping_size,
    };

    memcpy(header.magic, LAP_PLAN_MAGIC, sizeof header.magic);
    identify_module(image, &header);
    for (size_t i = 0; i < LAP_PLAN_PARTS; i++) {
        header.parts[i].at = (uint32_t)header.size;
        header.parts[i].size = (uint32_t)contents[i].size;
        header.size += LAP_ROUND_UP(contents[i].size, 8);
    }
    if (header.size > LARGEST_PLAN || parts->mapping_size > LARGEST_PLAN)
        return lap_fail(err, LAP_UNSUPPORTED, LAP_NO_OFFSET, "its hooks need more than 1 GiB");

    uint8_t *plan = calloc(header.size, 1);
    if (!plan)
        return lap_fail_memory(err);
    memcpy(plan, &header, sizeof header);
    for (size_t i = 0; i < LAP_PLAN_PARTS; i++)
        if (contents[i].size)
            memcpy(plan + header.parts[i].at, contents[i].data, contents[i].size);
    *out = (struct lap_plan_bytes){plan, header.size};
    return 0;
}
