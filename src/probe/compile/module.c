/* What a module's ELF file tells. */
#include "probe/compile/module.h"

#include "base/cursor.h"
#include "base/macros.h"
#include "base/parse.h"

#include <dwarf.h>

enum {
    NOTE_STAPSDT = 3
};

struct lap_binary *lap_probe_binary_at(struct lap_symbols *symbols, const char *path)
{
    struct lap_binary *binary = lap_symbols_find(symbols, path, NULL, 0);

    /* Only a binary that is asked for by its build-id gets a debug file. */
    if (binary && binary->code && binary->code->build_id_size)
        binary =
            lap_symbols_find(symbols, path, binary->code->build_id, binary->code->build_id_size);
    return binary && binary->code ? binary : NULL;
}

struct lap_probe_module lap_probe_module_open(struct lap_binary *binary, const char *name,
                                              bool is_program)
{
    GElf_Ehdr header = {0};

    gelf_getehdr(binary->code->elf, &header);
    return (struct lap_probe_module){
        .binary = binary,
        .name = name,
        .is_program = is_program,
        .arch = lap_arch_info(lap_arch_of_elf(header.e_machine)),
        .eh_frame = dwarf_getcfi_elf(binary->code->elf),
    };
}

void lap_probe_module_close(struct lap_probe_module *module)
{
    LAP_VEC_FREE(&module->symbols[0]);
    LAP_VEC_FREE(&module->symbols[1]);
    LAP_VEC_FREE(&module->markers);
    LAP_VEC_FREE(&module->slots);
    LAP_VEC_FREE(&module->index.functions);
    LAP_VEC_FREE(&module->index.variables);
    LAP_VEC_FREE(&module->index.types);
    LAP_VEC_FREE(&module->index.sites);
    LAP_VEC_FREE(&module->index.enumerators);
    lap_map_free(&module->index.variables.first);
    lap_map_free(&module->index.types.first);
    lap_map_free(&module->index.enumerators.first);
    lap_map_free(&module->variables);
    lap_map_free(&module->clones);
    if (module->eh_frame)
        dwarf_cfi_end(module->eh_frame);
    lap_pool_free(&module->pool);
}

/* Steps to the next section of a type, and returns its data; NULL after the last. */
static Elf_Data *next_section(Elf *elf, unsigned type, Elf_Scn **section, GElf_Shdr *header)
{
    Elf_Data *data;

    while ((*section = elf_nextscn(elf, *section)))
        if (gelf_getshdr(*section, header) && header->sh_type == type &&
            (data = elf_getdata(*section, NULL)))
            return data;
    return NULL;
}

static void read_symbols(struct lap_pool *pool, Elf *elf, unsigned type, lap_module_symbols *out)
{
    Elf_Scn *section = NULL;
    GElf_Shdr header;
    GElf_Sym symbol;

    for (Elf_Data *data; (data = next_section(elf, type, &section, &header));) {
        for (int i = 0; gelf_getsym(data, i, &symbol); i++) {
            const char *name = elf_strptr(elf, header.sh_link, symbol.st_name);

            if (name && strchr(name, '@')) /* Its version. */
                name = lap_pool_copy(pool, name, strcspn(name, "@"));
            if (!name || !*name || symbol.st_shndx == SHN_UNDEF || symbol.st_shndx == SHN_ABS)
                continue;
            if (!LAP_VEC_PUSH(
                    out, (struct lap_module_symbol){name, symbol.st_value, symbol.st_size,
                                                    GELF_ST_TYPE(symbol.st_info),
                                                    GELF_ST_BIND(symbol.st_info) != STB_LOCAL}))
                return;
        }
    }
}

static void index_symbol(struct lap_probe_module *module, struct lap_module_symbol *symbol)
{
    static const char *const marks[] = {".isra", ".constprop", ".specialized", ".argprom"};

    for (size_t i = 0; symbol->type == STT_FUNC && i < LAP_COUNT(marks); i++)
        if (strstr(symbol->name, marks[i]))
            lap_map_put(&module->clones, symbol->address, (void *)symbol->name);
    if (symbol->type != STT_OBJECT && symbol->type != STT_TLS)
        return;

    uint64_t key = lap_hash(symbol->name, strlen(symbol->name), 0);
    struct lap_module_symbol *known = lap_map_get(&module->variables, key);
    if (!known || (symbol->is_global && !known->is_global))
        lap_map_put(&module->variables, key, symbol);
    else if (!known->is_global && known->address != symbol->address)
        known->is_ambiguous = true;
}

const lap_module_symbols *lap_module_get_symbols(struct lap_probe_module *module, bool all)
{
    struct lap_binary *binary = module->binary;
    lap_module_symbols *symbols = &module->symbols[all];

    if (module->has_symbols[all])
        return symbols;
    module->has_symbols[all] = true;
    read_symbols(&module->pool, binary->code->elf, SHT_DYNSYM, symbols);
    read_symbols(&module->pool, binary->code->elf, SHT_SYMTAB, symbols);
    if (all) /* That looks for the debug file, and for MiniDebugInfo. */
        lap_binary_symbol(binary, 0, &(uint64_t){0});
    if (all && binary->debug && binary->debug != binary->code)
        read_symbols(&module->pool, binary->debug->elf, SHT_SYMTAB, symbols);
    if (all && binary->mini)
        read_symbols(&module->pool, binary->mini->elf, SHT_SYMTAB, symbols);
    for (size_t i = 0; all && i < symbols->count; i++)
        index_symbol(module, &symbols->items[i]);
    return symbols;
}

const struct lap_module_symbol *lap_module_variable(struct lap_probe_module *module,
                                                    const char *name)
{
    lap_module_get_symbols(module, true);

    const struct lap_module_symbol *symbol =
        lap_map_get(&module->variables, lap_hash(name, strlen(name), 0));
    return symbol && !symbol->is_ambiguous && strcmp(symbol->name, name) == 0 ? symbol : NULL;
}

const char *lap_module_clone_at(struct lap_probe_module *module, uint64_t address)
{
    lap_module_get_symbols(module, true);
    return lap_map_get(&module->clones, address);
}

/* The note says where .stapsdt.base was, so that a file that was prelinked can be allowed for. */
static bool add_marker(struct lap_probe_module *module, struct lap_cursor note, uint64_t base)
{
    struct lap_module_marker marker = {.address = lap_cursor_u64(&note)};
    uint64_t noted_base = lap_cursor_u64(&note), moved = base && noted_base ? base - noted_base : 0;

    marker.semaphore = lap_cursor_u64(&note);
    marker.provider = lap_cursor_string(&note);
    marker.name = lap_cursor_string(&note);
    marker.arguments = lap_cursor_string(&note);
    marker.address += moved;
    marker.semaphore += marker.semaphore ? moved : 0;

    const GElf_Phdr *segment = lap_elf_segment(module->binary->code, marker.semaphore);
    if (note.overrun || !lap_binary_is_code(module->binary, marker.address) ||
        (marker.semaphore && (!segment || !(segment->p_flags & PF_W))))
        return true;
    return LAP_VEC_PUSH(&module->markers, marker);
}

const lap_module_markers *lap_module_get_markers(struct lap_probe_module *module)
{
    Elf *elf = module->binary->code->elf;
    Elf_Scn *section = NULL;
    GElf_Shdr header;
    GElf_Nhdr note;
    size_t name, body;

    if (module->has_markers)
        return &module->markers;
    module->has_markers = true;

    uint64_t base =
        gelf_getshdr(lap_elf_section(elf, ".stapsdt.base"), &header) ? header.sh_addr : 0;
    for (Elf_Data *data; (data = next_section(elf, SHT_NOTE, &section, &header));) {
        const char *bytes = data->d_buf;

        for (size_t at = 0; bytes && (at = gelf_getnote(data, at, &note, &name, &body));)
            if (note.n_type == NOTE_STAPSDT && note.n_namesz == sizeof "stapsdt" &&
                memcmp(bytes + name, "stapsdt", sizeof "stapsdt") == 0 &&
                !add_marker(module, lap_cursor_over(bytes + body, note.n_descsz), base))
                break;
    }
    return &module->markers;
}

static void read_slots(struct lap_probe_module *module)
{
    Elf *elf = module->binary->code->elf;
    Elf_Scn *section = NULL;
    GElf_Shdr header, table = {0};
    GElf_Rela relocation;
    GElf_Sym symbol;

    if (module->has_slots)
        return;
    module->has_slots = true;
    for (Elf_Data *data; (data = next_section(elf, SHT_RELA, &section, &header));) {
        Elf_Scn *link = elf_getscn(elf, header.sh_link);
        Elf_Data *symbols = gelf_getshdr(link, &table) ? elf_getdata(link, NULL) : NULL;

        for (int i = 0; header.sh_flags & SHF_ALLOC && gelf_getrela(data, i, &relocation); i++) {
            struct lap_module_slot slot = {relocation.r_offset, (uint64_t)relocation.r_addend};
            int index = (int)GELF_R_SYM(relocation.r_info);

            if (index && gelf_getsym(symbols, index, &symbol))
                slot.symbol = elf_strptr(elf, table.sh_link, symbol.st_name);
            /* Of those with a symbol, only the global offset table's are never written again. */
            if ((!index || GELF_R_TYPE(relocation.r_info) == module->arch->got_relocation) &&
                !LAP_VEC_PUSH(&module->slots, slot))
                return;
        }
    }
}

uint64_t lap_module_slot_of(struct lap_probe_module *module, const char *symbol)
{
    read_slots(module);
    LAP_VEC_FOR (slot, &module->slots)
        if (slot->symbol && strcmp(slot->symbol, symbol) == 0)
            return slot->address;
    return 0;
}

const char *lap_module_string_at(struct lap_probe_module *module, uint64_t pointer)
{
    size_t size;
    const uint8_t *bytes = lap_binary_bytes(module->binary, pointer, &size);
    struct lap_cursor cursor = lap_cursor_over(bytes, size);
    uint64_t address = lap_cursor_u64(&cursor);

    /* Some linkers leave the word itself zero. */
    read_slots(module);
    for (size_t i = 0; !address && i < module->slots.count; i++)
        if (module->slots.items[i].address == pointer)
            address = module->slots.items[i].addend;
    bytes = address ? lap_binary_bytes(module->binary, address, &size) : NULL;
    cursor = lap_cursor_over(bytes, bytes ? size : 0);
    return lap_cursor_string(&cursor);
}

bool lap_module_imports(struct lap_probe_module *module, const char *glob)
{
    Elf *elf = module->binary->code->elf;
    Elf_Scn *section = NULL;
    GElf_Shdr header;
    GElf_Sym symbol;
    Elf_Data *data = next_section(elf, SHT_DYNSYM, &section, &header);

    for (int i = 0; data && gelf_getsym(data, i, &symbol); i++) {
        const char *name = elf_strptr(elf, header.sh_link, symbol.st_name);

        if (name && symbol.st_shndx == SHN_UNDEF && lap_glob_match(lap_text_of(glob), name))
            return true;
    }
    return false;
}

bool lap_module_frame_rule(struct lap_probe_module *module, uint64_t address,
                           struct lap_expression *out)
{
    LAP_AUTO_FREE Dwarf_Frame *frame = NULL;
    Dwarf_Op *ops;

    *out = (struct lap_expression){0};
    if (dwarf_cfi_addrframe(module->eh_frame, address, &frame) != 0 &&
        dwarf_cfi_addrframe(dwarf_getcfi(lap_binary_dwarf(module->binary)), address, &frame) != 0)
        return false;
    if (dwarf_frame_cfa(frame, &ops, &out->count) != 0 || !out->count)
        return false;
    out->ops = LAP_POOL_NEW(&module->pool, Dwarf_Op, out->count);
    return out->ops && memcpy(out->ops, ops, out->count * sizeof *ops);
}

bool lap_module_tls_offset(struct lap_probe_module *module, uint64_t *out)
{
    uint64_t header = module->arch->tls_header;
    GElf_Phdr segment;

    for (int i = 0; module->is_program && gelf_getphdr(module->binary->code->elf, i, &segment);
         i++) {
        uint64_t unit = LAP_MAX(segment.p_align, 1);

        if (segment.p_type == PT_TLS && segment.p_vaddr % unit == 0) {
            *out = header ? LAP_ROUND_UP(header, unit) : -LAP_ROUND_UP(segment.p_memsz, unit);
            return true;
        }
    }
    return false;
}

/* dwarf_decl_file() of libdw 0.188 aborts in a split unit, and takes DWARF 5's file 0 for none. */
const char *lap_die_file(Dwarf_Die *die)
{
    Dwarf_Attribute attribute;
    Dwarf_Files *files;
    Dwarf_Word number;
    Dwarf_Die unit;

    if (dwarf_formudata(dwarf_attr_integrate(die, DW_AT_decl_file, &attribute), &number) != 0 ||
        dwarf_cu_info(attribute.cu, NULL, NULL, &unit, NULL, NULL, NULL, NULL) != 0 ||
        dwarf_getsrcfiles(&unit, &files, NULL) != 0)
        return NULL;
    return dwarf_filesrc(files, number, NULL, NULL);
}

bool lap_name_ends_with(const char *name, const char *wanted)
{
    size_t size = strlen(name), wanted_size = strlen(wanted);

    if (strncmp(wanted, "::", 2) == 0)
        return strcmp(name, wanted + 2) == 0;
    return size >= wanted_size && strcmp(name + size - wanted_size, wanted) == 0 &&
           (size == wanted_size || name[size - wanted_size - 1] == ':');
}
