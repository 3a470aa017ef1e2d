#include "symbols/elf_file.h"

#include "base/macros.h"
#include "base/timespec.h"

#include <elfutils/libdwelf.h>
#include <fcntl.h>
#include <sys/auxv.h>
#include <sys/stat.h>

static void survey_sections(struct lap_elf *file)
{
    bool hollow = false, filled = false;
    size_t names = 0;

    elf_getshdrstrndx(file->elf, &names);
    for (Elf_Scn *section = NULL; (section = elf_nextscn(file->elf, section));) {
        GElf_Shdr header;

        if (!gelf_getshdr(section, &header))
            continue;

        const char *name = elf_strptr(file->elf, names, header.sh_name);
        bool present = header.sh_type != SHT_NOBITS;
        if (header.sh_flags & SHF_EXECINSTR) {
            if (!file->code_start || header.sh_addr < file->code_start)
                file->code_start = LAP_MAX(header.sh_addr, 2);
            *(present ? &filled : &hollow) = true;
        }
        if (name && present && (!strcmp(name, ".debug_info") || !strcmp(name, ".zdebug_info")))
            file->has_dwarf = true;
        file->has_symtab |= header.sh_type == SHT_SYMTAB;
    }
    /* A debug file keeps the headers of the code and drops its bytes. */
    file->has_code = file->segments.count && (filled || !hollow);
}

static bool survey(struct lap_elf *file)
{
    GElf_Ehdr header;
    GElf_Phdr segment;
    const void *build_id = NULL;

    if (!file->elf || !file->path || !gelf_getehdr(file->elf, &header) || header.e_type == ET_CORE)
        return false;
    file->data = (const uint8_t *)elf_rawfile(file->elf, &file->size);
    for (int i = 0; gelf_getphdr(file->elf, i, &segment); i++)
        if (segment.p_type == PT_LOAD && !LAP_VEC_PUSH(&file->segments, segment))
            return false;

    ssize_t size = dwelf_elf_gnu_build_id(file->elf, &build_id);
    file->build_id = build_id;
    file->build_id_size = size > 0 ? (size_t)size : 0;
    survey_sections(file);
    return file->data != NULL;
}

struct lap_elf *lap_elf_open(const char *path)
{
    struct stat status;

    /* The path comes from a dump, and merely opening a device can have effects. */
    if (stat(path, &status) < 0 || !S_ISREG(status.st_mode))
        return NULL;

    LAP_AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
    LAP_AUTO(lap_elf_close) struct lap_elf *file = calloc(1, sizeof *file);
    if (fd < 0 || !file)
        return NULL;

    elf_version(EV_CURRENT);
    /* Private, because libelf rewrites a section's header when it decompresses it. */
    file->elf = elf_begin(fd, ELF_C_READ_MMAP_PRIVATE, NULL);
    file->path = strdup(path);
    file->modified_ns = lap_timespec_ns(status.st_mtim);
    file->changed_ns = lap_timespec_ns(status.st_ctim);
    if (!survey(file) || elf_cntl(file->elf, ELF_C_FDDONE) != 0)
        return NULL;
    return LAP_TAKE(file);
}

struct lap_elf *lap_elf_open_image(void *image, size_t size, const char *path)
{
    LAP_AUTO(lap_elf_close) struct lap_elf *file = calloc(1, sizeof *file);

    if (!file) {
        free(image);
        return NULL;
    }
    elf_version(EV_CURRENT);
    file->copy = image;
    file->elf = elf_memory(image, size);
    file->path = strdup(path);
    return survey(file) ? LAP_TAKE(file) : NULL;
}

struct lap_elf *lap_elf_open_vdso(void)
{
    const Elf64_Ehdr *header = (const Elf64_Ehdr *)getauxval(AT_SYSINFO_EHDR);

    if (!header)
        return NULL;

    /* The kernel maps the whole file, which ends with its section headers. */
    size_t size = header->e_shoff + (size_t)header->e_shnum * header->e_shentsize;
    void *image = malloc(size);
    return image ? lap_elf_open_image(memcpy(image, header, size), size, "[vdso]") : NULL;
}

/* libdw looks for .dwo and .dwp files beside the file, and learns its path from a descriptor. */
static Dwarf *begin_dwarf_by_path(const struct lap_elf *file)
{
    LAP_AUTO_CLOSE int fd = open(file->path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
    struct stat status;

    if (fd < 0 || fstat(fd, &status) < 0 || lap_timespec_ns(status.st_ctim) != file->changed_ns)
        return NULL;

    Dwarf *dwarf = dwarf_begin(fd, DWARF_C_READ);
    if (dwarf)
        elf_cntl(dwarf_getelf(dwarf), ELF_C_FDDONE);
    return dwarf;
}

Dwarf *lap_elf_begin_dwarf(struct lap_elf *file)
{
    void *image;
    size_t size;

    if (!lap_elf_expand_zstd(file, &image, &size))
        return NULL;
    if (image) {
        file->expanded = lap_elf_open_image(image, size, file->path);
        return file->expanded ? dwarf_begin_elf(file->expanded->elf, DWARF_C_READ, NULL) : NULL;
    }

    Dwarf *dwarf = file->copy ? NULL : begin_dwarf_by_path(file);
    return dwarf ? dwarf : dwarf_begin_elf(file->elf, DWARF_C_READ, NULL);
}

Elf_Scn *lap_elf_section(Elf *elf, const char *name)
{
    size_t names = 0;
    GElf_Shdr header;

    elf_getshdrstrndx(elf, &names);
    for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
        const char *own =
            gelf_getshdr(section, &header) ? elf_strptr(elf, names, header.sh_name) : NULL;

        if (own && strcmp(own, name) == 0)
            return section;
    }
    return NULL;
}

void lap_elf_close(struct lap_elf *file)
{
    if (!file)
        return;
    lap_elf_close(file->expanded);
    elf_end(file->elf);
    LAP_VEC_FREE(&file->segments);
    free(file->copy);
    free(file->path);
    free(file);
}

const GElf_Phdr *lap_elf_segment(const struct lap_elf *file, uint64_t address)
{
    LAP_VEC_FOR (segment, &file->segments)
        if (address - segment->p_vaddr < segment->p_memsz)
            return segment;
    return NULL;
}

/* Of several names for one address, people know the exported one without leading underscores. */
static unsigned rank_of(const GElf_Sym *symbol, const char *name)
{
    unsigned plainness = 3 - LAP_MIN(strspn(name, "_"), 3);

    return (GELF_ST_BIND(symbol->st_info) != STB_LOCAL) * 4 + plainness;
}

static bool add_symbol(struct lap_symbol_table *table, const GElf_Sym *symbol, const char *name)
{
    unsigned type = GELF_ST_TYPE(symbol->st_info);
    struct lap_elf_symbol entry = {name, NULL, type == STT_FUNC || type == STT_GNU_IFUNC};

    if (!name || !*name || symbol->st_shndx == SHN_UNDEF || symbol->st_shndx == SHN_ABS)
        return true;
    if (!entry.function && type != STT_OBJECT)
        return true;

    /*
     * A symbol names only what it covers. In a stripped file the nearest symbol below an address
     * is usually some other function.
     */
    uint64_t size = symbol->st_size ? symbol->st_size : entry.function;
    return LAP_VEC_PUSH(&table->symbols, entry) &&
           lap_ranges_add(&table->ranges, symbol->st_value, symbol->st_value + size,
                          table->symbols.count - 1, rank_of(symbol, name));
}

void lap_elf_read_symbols(const struct lap_elf *file, struct lap_symbol_table *table)
{
    for (Elf_Scn *section = NULL; (section = elf_nextscn(file->elf, section));) {
        GElf_Shdr header;
        GElf_Sym symbol;

        if (!gelf_getshdr(section, &header) ||
            (header.sh_type != SHT_SYMTAB && header.sh_type != SHT_DYNSYM))
            continue;

        Elf_Data *data = elf_getdata(section, NULL);
        for (int i = 0; data && gelf_getsym(data, i, &symbol); i++)
            if (!add_symbol(table, &symbol, elf_strptr(file->elf, header.sh_link, symbol.st_name)))
                return;
    }
}
