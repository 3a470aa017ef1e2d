/* One ELF file, mapped, with no descriptor held. Private to this folder. */
#ifndef LAP_SYMBOLS_ELF_FILE_H
#define LAP_SYMBOLS_ELF_FILE_H

#include "base/scope.h"
#include "symbols/ranges.h"

#include <gelf.h>

struct lap_elf {
    Elf *elf;
    char *path;
    void *copy; /* The image, if it came from memory. */
    const uint8_t *data;
    size_t size;
    const uint8_t *build_id;
    size_t build_id_size;
    int64_t modified_ns, changed_ns;
    LAP_VEC(GElf_Phdr) segments; /* The loadable ones. */
    bool has_code;               /* False for a separate debug file. */
    bool has_dwarf, has_symtab;
};

/* NULL unless the path names a regular file that holds a program, library or debug file. */
struct lap_elf *lap_elf_open(const char *path);

/* The vDSO of the running kernel, which has no file; NULL if there is none. */
struct lap_elf *lap_elf_open_vdso(void);

void lap_elf_close(struct lap_elf *file);
LAP_DEFINE_AUTO(struct lap_elf, lap_elf_close)

/* The segment whose memory holds an address in the file, or NULL. */
const GElf_Phdr *lap_elf_segment(const struct lap_elf *file, uint64_t address);

struct lap_elf_symbol {
    const char *name;
    const char *readable; /* Filled in on first use. */
    bool function;
};

struct lap_symbol_table {
    LAP_VEC(struct lap_elf_symbol) symbols;
    lap_ranges ranges;
};

/* Adds the file's functions and variables, as far as memory allows. Sort the ranges afterwards. */
void lap_elf_read_symbols(const struct lap_elf *file, struct lap_symbol_table *table);

#endif
