/* Finding and parsing the .eh_frame records of a module in memory. */
#ifndef LAP_RECORD_UNWIND_EH_FRAME_H
#define LAP_RECORD_UNWIND_EH_FRAME_H

#include "base/cursor.h"

/* A sorted table of functions, as .eh_frame_hdr holds it. */
struct lap_eh_index {
    uintptr_t base; /* What the entries are relative to. */
    const struct lap_eh_entry {
        int32_t function, record;
    } * entries;
    size_t count;
};

/* A frame description entry together with the common entry that it refers to. */
struct lap_fde {
    uintptr_t start, size; /* The code that it covers. */
    struct lap_cursor common_program, program;
    uint64_t code_alignment;
    int64_t data_alignment;
    uint64_t return_register;
    uint8_t address_encoding;
    bool signal_frame;
};

/* The index is empty if `header` is 0 or has no table. */
struct lap_eh_index lap_eh_index_of_header(uintptr_t header);

/*
 * Makes an index for a program that was linked without one, as `gcc -static` does, in memory that
 * is never released. Not async-signal-safe.
 */
struct lap_eh_index lap_eh_index_of_program(uintptr_t bias);

bool lap_fde_find(const struct lap_eh_index *index, uintptr_t address, struct lap_fde *out);

uint64_t lap_dwarf_uleb(struct lap_cursor *cursor);
int64_t lap_dwarf_sleb(struct lap_cursor *cursor);
int64_t lap_dwarf_signed(struct lap_cursor *cursor, size_t width);
uintptr_t lap_dwarf_pointer(struct lap_cursor *cursor, uint8_t encoding);

#endif
