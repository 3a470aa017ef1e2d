/*
 * The bounds of functions, and the places at which exceptions land. Both come from .eh_frame, which
 * stripping leaves. Symbols give the bounds of functions that have no entry there.
 */
#include "probe/patch/image.h"

#include "base/search.h"
#include "record/unwind/eh_frame.h"

#include <dwarf.h>

struct encodings {
    uint8_t address, landing_pads;
};

/* An encoded pointer in a section, as an address in the file. 0 stays 0. */
static uint64_t read_pointer(struct lap_cursor *cursor, uint8_t encoding,
                             const struct lap_image_section *section)
{
    uint64_t here = section->address + (uint64_t)(cursor->data - section->bytes) + cursor->position;
    uint64_t value = lap_dwarf_pointer(cursor, encoding & 0x0f);

    return value && (encoding & 0x70) == DW_EH_PE_pcrel ? here + value : value;
}

static struct encodings encodings_of(const Dwarf_CIE *common)
{
    struct lap_cursor data =
        lap_cursor_over(common->augmentation_data, common->augmentation_data_size);
    struct encodings found = {DW_EH_PE_absptr, DW_EH_PE_omit};

    for (const char *letter = common->augmentation; *letter; letter++) {
        if (*letter == 'R')
            found.address = lap_cursor_u8(&data);
        else if (*letter == 'L')
            found.landing_pads = lap_cursor_u8(&data);
        else if (*letter == 'P')
            lap_dwarf_pointer(&data, lap_cursor_u8(&data));
    }
    return found;
}

/* The table of call sites that gcc, clang and rustc write for their personality routines. */
static bool read_landing_pads(struct lap_image *image, struct lap_region *region, uint64_t table)
{
    const struct lap_image_section *section = lap_image_section_at(image, table);

    if (!section) {
        region->is_unclear = true;
        return true;
    }

    struct lap_cursor header = lap_cursor_over(section->bytes, section->size);
    lap_cursor_seek(&header, table - section->address);

    uint8_t encoding = lap_cursor_u8(&header);
    uint64_t base =
        encoding == DW_EH_PE_omit ? region->start : read_pointer(&header, encoding, section);
    if (lap_cursor_u8(&header) != DW_EH_PE_omit)
        lap_dwarf_uleb(&header); /* Where the types are. */
    encoding = lap_cursor_u8(&header) & 0x0f;

    struct lap_cursor sites = lap_cursor_slice(&header, lap_dwarf_uleb(&header));
    while (lap_cursor_left(&sites) && !sites.overrun) {
        lap_dwarf_pointer(&sites, encoding); /* The calls' start, */
        lap_dwarf_pointer(&sites, encoding); /* and length. */

        uint64_t pad = lap_dwarf_pointer(&sites, encoding);
        lap_dwarf_uleb(&sites); /* The action. */
        if (pad && !LAP_VEC_PUSH(&image->landing_pads, base + pad))
            return false;
    }
    region->is_unclear |= sites.overrun;
    return true;
}

static bool lies_in_code(const struct lap_image *image, uint64_t start, uint64_t size)
{
    const struct lap_image_section *section = lap_image_section_at(image, start);

    return size && section && section->is_code && size <= section->address + section->size - start;
}

static bool add_entry(struct lap_image *image, const struct lap_image_section *section,
                      const Dwarf_FDE *entry, struct encodings encodings)
{
    struct lap_cursor cursor = lap_cursor_over(entry->start, (size_t)(entry->end - entry->start));
    uint64_t start = read_pointer(&cursor, encodings.address, section);
    uint64_t size = lap_dwarf_pointer(&cursor, encodings.address & 0x0f);
    struct lap_region region = {.start = start, .end = start + size, .has_cfi = true};

    if (cursor.overrun || !lies_in_code(image, start, size))
        return true;
    if (encodings.landing_pads != DW_EH_PE_omit && lap_dwarf_uleb(&cursor)) {
        uint64_t table = read_pointer(&cursor, encodings.landing_pads, section);

        if (table && !read_landing_pads(image, &region, table))
            return false;
    }
    return LAP_VEC_PUSH(&image->regions, region);
}

static bool read_unwind_entries(struct lap_image *image)
{
    const struct lap_image_section *section = lap_image_section_named(image, ".eh_frame");
    const unsigned char *ident = (const unsigned char *)elf_getident(image->elf, NULL);

    if (!section)
        return true;

    Elf_Data data = {.d_buf = (void *)section->bytes, .d_size = section->size};
    Dwarf_CFI_Entry entry, common;
    Dwarf_Off next, unused;
    for (Dwarf_Off at = 0; dwarf_next_cfi(ident, &data, true, at, &next, &entry) == 0; at = next)
        if (!dwarf_cfi_cie_p(&entry) &&
            dwarf_next_cfi(ident, &data, true, entry.fde.CIE_pointer, &unused, &common) == 0 &&
            dwarf_cfi_cie_p(&common) &&
            !add_entry(image, section, &entry.fde, encodings_of(&common.cie)))
            return false;
    return true;
}

static int compare_regions(const void *left, const void *right)
{
    const struct lap_region *a = left, *b = right;

    if (a->start != b->start)
        return a->start < b->start ? -1 : 1;
    return (a->end < b->end) - (a->end > b->end);
}

/* Sorts the regions. One that starts inside another is dropped. */
static void order_regions(struct lap_image *image)
{
    size_t kept = 0;

    LAP_VEC_SORT(&image->regions, compare_regions);
    LAP_VEC_FOR (region, &image->regions)
        if (!kept || region->start >= image->regions.items[kept - 1].end)
            image->regions.items[kept++] = *region;
    image->regions.count = kept;
}

static bool add_functions_without_entries(struct lap_image *image)
{
    size_t count = image->regions.count;

    LAP_VEC_FOR (function, &image->functions) {
        uint64_t start = function->address, end = start + function->size;
        size_t next = LAP_PARTITION(i, count, image->regions.items[i].end <= start);

        if ((next == count || end <= image->regions.items[next].start) &&
            lies_in_code(image, start, function->size) &&
            !LAP_VEC_PUSH(&image->regions, (struct lap_region){start, end}))
            return false;
    }
    return true;
}

bool lap_image_read_regions(struct lap_image *image)
{
    struct lap_region *region;

    if (!lap_image_read_functions(image) || !read_unwind_entries(image))
        return false;
    order_regions(image);

    size_t with_cfi = image->regions.count;
    if (!add_functions_without_entries(image))
        return false;
    order_regions(image);
    image->mostly_has_cfi = 2 * with_cfi > image->regions.count;
    LAP_VEC_FOR (function, &image->functions)
        if ((region = lap_image_region_at(image, function->address)))
            region->is_named |= region->start == function->address;
    LAP_VEC_FOR (address, &image->cold_parts)
        if ((region = lap_image_region_at(image, *address)))
            region->is_cold = !region->is_named;
    image->cfi = dwarf_getcfi_elf(image->elf);
    return true;
}

struct lap_region *lap_image_region_at(const struct lap_image *image, uint64_t address)
{
    struct lap_region *all = image->regions.items;
    size_t index = LAP_PARTITION(i, image->regions.count, all[i].end <= address);

    return index < image->regions.count && all[index].start <= address ? &all[index] : NULL;
}

enum lap_frame_state lap_image_frame_at(const struct lap_image *image, uint64_t address,
                                        unsigned sp, unsigned entry_offset)
{
    LAP_AUTO_FREE Dwarf_Frame *frame = NULL;
    Dwarf_Op *rule;
    size_t length;

    if (!image->cfi || dwarf_cfi_addrframe(image->cfi, address, &frame) != 0 ||
        dwarf_frame_cfa(frame, &rule, &length) != 0 || !length)
        return LAP_FRAME_UNKNOWN;
    return length == 1 && rule->atom == DW_OP_bregx && rule->number == sp &&
                   rule->number2 == entry_offset
               ? LAP_FRAME_EMPTY
               : LAP_FRAME_IN_USE;
}
