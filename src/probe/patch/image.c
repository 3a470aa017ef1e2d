/* A binary's sections and function symbols. */
#include "probe/patch/image.h"

#include "base/macros.h"
#include "symbols/binary.h"

static bool read_sections(struct lap_image *image, const uint8_t *file, size_t file_size)
{
    size_t names = 0;

    elf_getshdrstrndx(image->elf, &names);
    image->code_start = UINT64_MAX;
    for (Elf_Scn *scn = NULL; (scn = elf_nextscn(image->elf, scn));) {
        GElf_Shdr header;

        if (!gelf_getshdr(scn, &header) || !(header.sh_flags & SHF_ALLOC) || !header.sh_size ||
            header.sh_type == SHT_NOBITS || header.sh_offset > file_size ||
            header.sh_size > file_size - header.sh_offset || header.sh_addr >> 48)
            continue;

        const char *name = elf_strptr(image->elf, names, header.sh_name);
        struct lap_image_section section = {
            .name = name ? name : "",
            .address = header.sh_addr,
            .size = header.sh_size,
            .bytes = file + header.sh_offset,
            .type = header.sh_type,
            .is_code = header.sh_flags & SHF_EXECINSTR,
            .is_writable = header.sh_flags & SHF_WRITE,
        };
        if (!LAP_VEC_PUSH(&image->sections, section))
            return false;
        if (section.is_code) {
            image->code_start = LAP_MIN(image->code_start, section.address);
            image->code_end = LAP_MAX(image->code_end, section.address + section.size);
        }
    }
    return true;
}

int lap_image_open(struct lap_image *image, struct lap_binary *binary, struct lap_error *err)
{
    size_t size = 0;
    const uint8_t *file = lap_binary_image(binary, &size);
    GElf_Ehdr header;

    *image = (struct lap_image){.binary = binary};
    image->elf = file ? elf_memory((char *)file, size) : NULL;
    if (!image->elf || !gelf_getehdr(image->elf, &header))
        return lap_fail(err, LAP_UNSUPPORTED, LAP_NO_OFFSET, "the file with its code is missing");
    image->machine = header.e_ident[EI_CLASS] == ELFCLASS64 ? header.e_machine : EM_NONE;
    image->is_position_independent = header.e_type == ET_DYN;
    return read_sections(image, file, size) ? 0 : lap_fail_memory(err);
}

void lap_image_close(struct lap_image *image)
{
    if (image->cfi)
        dwarf_cfi_end(image->cfi);
    elf_end(image->elf);
    LAP_VEC_FREE(&image->sections);
    LAP_VEC_FREE(&image->functions);
    LAP_VEC_FREE(&image->cold_parts);
    LAP_VEC_FREE(&image->regions);
    LAP_VEC_FREE(&image->landing_pads);
    lap_pool_free(&image->pool);
}

const struct lap_image_section *lap_image_section_at(const struct lap_image *image,
                                                     uint64_t address)
{
    LAP_VEC_FOR (section, &image->sections)
        if (address - section->address < section->size)
            return section;
    return NULL;
}

const struct lap_image_section *lap_image_section_named(const struct lap_image *image,
                                                        const char *name)
{
    LAP_VEC_FOR (section, &image->sections)
        if (strcmp(section->name, name) == 0)
            return section;
    return NULL;
}

static bool has_text_relocations(const struct lap_image *image)
{
    const struct lap_image_section *dynamic = lap_image_section_named(image, ".dynamic");
    Elf64_Dyn entry;

    for (size_t at = 0; dynamic && at + sizeof entry <= dynamic->size; at += sizeof entry) {
        memcpy(&entry, dynamic->bytes + at, sizeof entry);
        if (entry.d_tag == DT_TEXTREL || (entry.d_tag == DT_FLAGS && entry.d_un.d_val & DF_TEXTREL))
            return true;
    }
    return false;
}

const char *lap_image_refusal(const struct lap_image *image)
{
    const uint64_t most_code = 512 << 20;

    if (!image->code_end)
        return "its file has no section headers";
    if (image->code_end - image->code_start > most_code)
        return "its file has more than 512 MiB of code";
    LAP_VEC_FOR (section, &image->sections)
        if (section->is_code && section->is_writable)
            return "its file's code is writable, and may change";
    return has_text_relocations(image) ? "the loader relocates its file's code" : NULL;
}

static bool add_function(struct lap_image *image, const GElf_Sym *symbol, const char *name,
                         bool exported)
{
    /* An STT_GNU_IFUNC names the function that picks an implementation, and not one of those. */
    if (!name || !*name || GELF_ST_TYPE(symbol->st_info) != STT_FUNC ||
        symbol->st_shndx == SHN_UNDEF || symbol->st_value < image->code_start ||
        symbol->st_value >= image->code_end)
        return true;
    if (strstr(name, ".cold"))
        return LAP_VEC_PUSH(&image->cold_parts, symbol->st_value);
    if (strchr(name, '@') && !(name = lap_pool_copy(&image->pool, name, strcspn(name, "@"))))
        return false;

    const char *readable = lap_demangle(&image->pool, name);
    return LAP_VEC_PUSH(&image->functions,
                        (struct lap_patch_function){name, readable ? readable : name,
                                                    symbol->st_value, symbol->st_size, exported,
                                                    GELF_ST_BIND(symbol->st_info) == STB_LOCAL});
}

/* Returns whether the file has such a table, or a negative status. */
static int read_table(struct lap_image *image, Elf *elf, uint32_t type)
{
    for (Elf_Scn *scn = NULL; (scn = elf_nextscn(elf, scn));) {
        GElf_Shdr header;
        GElf_Sym symbol;

        if (!gelf_getshdr(scn, &header) || header.sh_type != type)
            continue;

        Elf_Data *data = elf_getdata(scn, NULL);
        for (int i = 0; data && gelf_getsym(data, i, &symbol); i++)
            if (!add_function(image, &symbol, elf_strptr(elf, header.sh_link, symbol.st_name),
                              type == SHT_DYNSYM))
                return LAP_NO_MEMORY;
        return 1;
    }
    return 0;
}

static int read_debug_table(struct lap_image *image)
{
    const struct lap_binary *binary = image->binary;

    lap_search_debug(image->binary);
    return binary->debug ? read_table(image, binary->debug->elf, SHT_SYMTAB) : 0;
}

/* Of several names for one address, people know the exported one without leading underscores. */
static int compare_functions(const void *left, const void *right)
{
    const struct lap_patch_function *a = left, *b = right;
    size_t a_underscores = strspn(a->name, "_"), b_underscores = strspn(b->name, "_");

    if (a->address != b->address)
        return a->address < b->address ? -1 : 1;
    if (a->exported != b->exported)
        return a->exported ? -1 : 1;
    if (a_underscores != b_underscores)
        return a_underscores < b_underscores ? -1 : 1;
    return strcmp(a->symbol, b->symbol);
}

static void drop_repeated_functions(struct lap_image *image)
{
    struct lap_patch_function *all = image->functions.items;
    size_t kept = 0;

    for (size_t i = 0; i < image->functions.count; i++) {
        bool repeated = false;

        for (size_t k = kept; !repeated && k-- > 0 && all[k].address == all[i].address;)
            repeated = strcmp(all[k].symbol, all[i].symbol) == 0;
        if (!repeated)
            all[kept++] = all[i];
    }
    image->functions.count = kept;
}

/* A linker keeps an archive's code together, so its static functions lie among its named ones. */
static void mark_recorder(struct lap_image *image)
{
    struct lap_patch_function *last = NULL;

    LAP_VEC_FOR (function, &image->functions) {
        if (strncmp(function->symbol, "lap_", strlen("lap_")) == 0) {
            for (last = last ? last : function; last <= function; last++)
                last->is_recorder = true;
        } else if (!function->is_local) {
            last = NULL;
        }
    }
}

bool lap_image_read_functions(struct lap_image *image)
{
    if (image->functions_read)
        return true;
    image->functions_read = true;

    int found = read_table(image, image->elf, SHT_SYMTAB);
    if (found == 0)
        found = read_debug_table(image);
    if (found < 0 || read_table(image, image->elf, SHT_DYNSYM) < 0)
        return false;
    LAP_VEC_SORT(&image->functions, compare_functions);
    drop_repeated_functions(image);
    if (lap_image_section_named(image, ".note.lastlap"))
        mark_recorder(image);
    return true;
}
