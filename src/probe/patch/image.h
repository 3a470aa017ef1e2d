/* What a binary's tables say about its code, before any of it is disassembled. */
#ifndef LAP_PROBE_PATCH_IMAGE_H
#define LAP_PROBE_PATCH_IMAGE_H

#include "base/pool.h"
#include "base/vec.h"
#include "probe/patch/patcher.h"

#include <elfutils/libdw.h>

struct lap_image_section {
    const char *name;
    uint64_t address, size;
    const uint8_t *bytes;
    uint32_t type;
    bool is_code, is_writable;
};

/* A function, or a part that the compiler split from one: what one unwind entry covers. */
struct lap_region {
    uint64_t start, end;
    bool has_cfi;
    bool is_named; /* A function's symbol starts here. */
    bool is_cold;  /* A symbol says that it is a part. */

    /* Found by disassembling. */
    bool is_unclear; /* It holds data, or instructions that overlap or must stay together. */
    bool has_labels; /* The address of something inside it is taken. */
    bool has_table;  /* A table of distances leads into it. */
};

struct lap_image {
    struct lap_binary *binary;
    Elf *elf;
    Dwarf_CFI *cfi;
    unsigned machine;
    bool is_position_independent;
    uint64_t code_start, code_end;
    LAP_VEC(struct lap_image_section) sections; /* Those that are loaded from the file. */
    LAP_VEC(struct lap_patch_function) functions;
    LAP_VEC(uint64_t) cold_parts;
    bool functions_read;
    LAP_VEC(struct lap_region) regions; /* Sorted, and apart. */
    bool mostly_has_cfi;
    LAP_VEC(uint64_t) landing_pads;
    struct lap_pool pool;
};

/* image.c. The functions below that return bool give false when out of memory. */
int lap_image_open(struct lap_image *image, struct lap_binary *binary, struct lap_error *err);
void lap_image_close(struct lap_image *image);
bool lap_image_read_functions(struct lap_image *image);
const struct lap_image_section *lap_image_section_at(const struct lap_image *image,
                                                     uint64_t address);
const struct lap_image_section *lap_image_section_named(const struct lap_image *image,
                                                        const char *name);

/* Why none of the binary's code may be changed, or NULL. */
const char *lap_image_refusal(const struct lap_image *image);

/* regions.c */
bool lap_image_read_regions(struct lap_image *image);
struct lap_region *lap_image_region_at(const struct lap_image *image, uint64_t address);

enum lap_frame_state {
    LAP_FRAME_UNKNOWN,
    LAP_FRAME_EMPTY, /* The stack is as at a function's entry. */
    LAP_FRAME_IN_USE,
};

/* At an entry, the canonical frame address is register `sp` plus `entry_offset`. */
enum lap_frame_state lap_image_frame_at(const struct lap_image *image, uint64_t address,
                                        unsigned sp, unsigned entry_offset);

#endif
