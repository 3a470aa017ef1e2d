/* One ELF file, mapped, with no descriptor held. Private to this folder. */
#ifndef LAP_SYMBOLS_ELF_FILE_H
#define LAP_SYMBOLS_ELF_FILE_H

#include "base/scope.h"
#include "symbols/ranges.h"

#include <elfutils/libdw.h>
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
    uint64_t code_start;         /* The lowest address of a section of code, and at least 2. */
    bool has_code;               /* False for a separate debug file. */
    bool has_dwarf, has_symtab;
    struct lap_elf *expanded; /* What its DWARF is read from, if that needed zstd. */
};

/* NULL unless the path names a regular file that holds a program, library or debug file. */
struct lap_elf *lap_elf_open(const char *path);

/* The vDSO of the running kernel, which has no file; NULL if there is none. */
struct lap_elf *lap_elf_open_vdso(void);

/* Takes the image, which malloc() gave. */
struct lap_elf *lap_elf_open_image(void *image, size_t size, const char *path);

/* The file of symbols that is kept, compressed, in its .gnu_debugdata; NULL if there is none. */
struct lap_elf *lap_elf_open_mini_debug_info(const struct lap_elf *file);

/* An image of the file with its zstd sections expanded, or NULL if it has none. False: damaged. */
bool lap_elf_expand_zstd(const struct lap_elf *file, void **out, size_t *size);

/* NULL if it cannot be read. End it before the file is closed. */
Dwarf *lap_elf_begin_dwarf(struct lap_elf *file);

Elf_Scn *lap_elf_section(Elf *elf, const char *name);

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
