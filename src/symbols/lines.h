/*
 * A compilation unit's line table. Private to this folder.
 *
 * Linkers leave the rows of code that they discard in the table, moved to address 0. libdw sorts
 * all rows by address, which mixes those with the rows of the code that really lies there. So the
 * line program is run here, one sequence at a time, and libdw only supplies the file names.
 */
#ifndef LAP_SYMBOLS_LINES_H
#define LAP_SYMBOLS_LINES_H

#include "symbols/elf_file.h"

#include <elfutils/libdw.h>

struct lap_line_row {
    uint64_t address;
    uint32_t file; /* For dwarf_filesrc(). */
    uint32_t line;
    bool is_statement, ends_sequence;
};

/* A zeroed table is empty. */
struct lap_line_table {
    LAP_VEC(struct lap_line_row) rows; /* Sequence by sequence. */
    lap_ranges sequences;              /* The item is the first row, the rank the number of rows. */
};

/* Reads as much as is sound. Sequences that start below `code_start` are left out. */
void lap_line_table_read(struct lap_line_table *table, Dwarf_Die *unit, uint64_t code_start);
void lap_line_table_free(struct lap_line_table *table);

/* The row that covers an address, or NULL. */
const struct lap_line_row *lap_line_table_find(const struct lap_line_table *table,
                                               uint64_t address);

#endif
