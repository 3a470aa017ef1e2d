/* The cache of binaries, and what their ELF files alone can answer. */
#include "symbols/binary.h"

#include "base/macros.h"

#include <dwarf.h>
#include <elfutils/libdwelf.h>
#include <unistd.h>

static bool copy_paths(struct lap_symbols *symbols, const struct lap_symbol_paths *from)
{
    struct lap_symbol_paths *to = &symbols->paths;
    const char **folders = LAP_POOL_NEW(&symbols->pool, const char *, from->debug_dir_count + 1);

    if (!folders)
        return false;
    for (size_t i = 0; i < from->debug_dir_count; i++)
        if (!(folders[i] = lap_pool_string(&symbols->pool, from->debug_dirs[i])))
            return false;
    to->debug_dirs = folders;
    to->debug_dir_count = from->debug_dir_count;
    if (from->sysroot && !(to->sysroot = lap_pool_string(&symbols->pool, from->sysroot)))
        return false;
    return !from->buildid_dir ||
           (to->buildid_dir = lap_pool_string(&symbols->pool, from->buildid_dir));
}

int lap_symbols_open(const struct lap_symbol_paths *paths, struct lap_symbols **out,
                     struct lap_error *err)
{
    LAP_AUTO(lap_symbols_close) struct lap_symbols *symbols = calloc(1, sizeof *symbols);

    if (!symbols || (paths && !copy_paths(symbols, paths)))
        return lap_fail_memory(err);
    *out = LAP_TAKE(symbols);
    return 0;
}

static void close_binary(struct lap_binary *binary)
{
    LAP_MAP_FOR (slot, &binary->frames)
        free(slot->value);
    LAP_VEC_FOR (unit, &binary->units) {
        LAP_VEC_FREE(&unit->functions);
        LAP_VEC_FREE(&unit->ranges);
        lap_line_table_free(&unit->lines);
    }
    lap_map_free(&binary->frames);
    lap_map_free(&binary->answers);
    lap_map_free(&binary->types);
    lap_map_free(&binary->tail_calls);
    LAP_VEC_FREE(&binary->units);
    LAP_VEC_FREE(&binary->unit_ranges);
    LAP_VEC_FREE(&binary->table.symbols);
    LAP_VEC_FREE(&binary->table.ranges);
    if (binary->eh_frame)
        dwarf_cfi_end(binary->eh_frame);
    dwarf_end(binary->dwarf);
    dwarf_end(binary->shared_dwarf);
    if (binary->debug != binary->code)
        lap_elf_close(binary->debug);
    lap_elf_close(binary->code);
    lap_elf_close(binary->shared);
    lap_elf_close(binary->mini);
}

void lap_symbols_close(struct lap_symbols *symbols)
{
    if (!symbols)
        return;
    LAP_MAP_FOR (slot, &symbols->binaries)
        close_binary(slot->value);
    lap_map_free(&symbols->binaries);
    lap_map_free(&symbols->requests);
    lap_map_free(&symbols->folder_index);
    lap_debuginfod_close(symbols->debuginfod);
    lap_pool_free(&symbols->pool);
    free(symbols);
}

/* The kernel marks the path of a file that was unlinked or replaced while it was mapped. */
static const char *without_deletion_mark(struct lap_pool *pool, const char *path)
{
    static const char mark[] = " (deleted)";
    size_t length = strlen(path), mark_length = sizeof mark - 1;

    if (length > mark_length && strcmp(path + length - mark_length, mark) == 0)
        length -= mark_length;
    return lap_pool_copy(pool, path, length);
}

static bool is_same(const struct lap_binary *binary, const char *path, const uint8_t *build_id,
                    size_t size)
{
    if (binary->build_id_size != size)
        return false;
    return size ? memcmp(binary->build_id, build_id, size) == 0
                : strcmp(binary->wanted_path, path) == 0;
}

static struct lap_binary *binary_for(struct lap_symbols *symbols, const char *path,
                                     const uint8_t *build_id, size_t size)
{
    uint64_t key = size ? lap_hash(build_id, size, 0) : lap_hash(path, strlen(path), 1);
    struct lap_binary *binary;

    for (; (binary = lap_map_get(&symbols->binaries, key)); key++)
        if (is_same(binary, path, build_id, size))
            return binary;

    binary = LAP_POOL_NEW(&symbols->pool, struct lap_binary, 1);
    if (!binary)
        return NULL;
    binary->symbols = symbols;
    binary->wanted_path = path;
    binary->build_id = lap_pool_copy(&symbols->pool, build_id, size);
    binary->build_id_size = size;
    return binary->build_id && lap_map_put(&symbols->binaries, key, binary) ? binary : NULL;
}

/* One build may be asked for under several paths, of which only a later one exists here. */
static struct lap_binary *search(struct lap_symbols *symbols, const char *path,
                                 const uint8_t *build_id, size_t size)
{
    path =
        size ? without_deletion_mark(&symbols->pool, path) : lap_pool_string(&symbols->pool, path);

    struct lap_binary *binary = path ? binary_for(symbols, path, build_id, size) : NULL;
    if (!binary || binary->code)
        return binary;
    if (!binary->debug) {
        binary->wanted_path = path;
        binary->debug_searched = false;
    }
    lap_search_code(binary, path);
    if (!binary->code)
        lap_search_debug(binary);
    return binary;
}

struct lap_binary *lap_symbols_find(struct lap_symbols *symbols, const char *path,
                                    const uint8_t *build_id, size_t build_id_size)
{
    if (build_id_size > LAP_MAX_BUILD_ID)
        return NULL;
    path = path ? path : "";

    uint64_t key = lap_hash(path, strlen(path), lap_hash(build_id, build_id_size, 0));
    struct lap_binary *binary = lap_map_get(&symbols->requests, key);
    if (!binary || !is_same(binary, path, build_id, build_id_size)) {
        binary = search(symbols, path, build_id, build_id_size);
        if (binary)
            lap_map_put(&symbols->requests, key, binary);
    }
    return binary && (binary->code || binary->debug) ? binary : NULL;
}

/* A debug file has the same segments as its binary, without their bytes. */
static const struct lap_elf *any_file(const struct lap_binary *binary)
{
    return binary->code ? binary->code : binary->debug;
}

const char *lap_binary_path(const struct lap_binary *binary)
{
    return binary->code ? binary->code->path : NULL;
}

const char *lap_binary_debug_path(struct lap_binary *binary)
{
    return lap_binary_dwarf(binary) ? binary->debug->path : NULL;
}

int64_t lap_binary_modified_ns(const struct lap_binary *binary)
{
    return any_file(binary)->modified_ns;
}

int64_t lap_binary_changed_ns(const struct lap_binary *binary)
{
    return any_file(binary)->changed_ns;
}

bool lap_binary_has_build_id(const struct lap_binary *binary)
{
    return any_file(binary)->build_id_size != 0;
}

bool lap_binary_is_code(const struct lap_binary *binary, uint64_t address)
{
    const GElf_Phdr *segment = lap_elf_segment(any_file(binary), address);

    return segment && (segment->p_flags & PF_X);
}

static const uint8_t *segment_bytes(const struct lap_elf *file, const GElf_Phdr *segment,
                                    uint64_t offset, size_t *size)
{
    uint64_t present = file->size - LAP_MIN(segment->p_offset, file->size);

    present = LAP_MIN(present, segment->p_filesz);
    *size = offset < present ? present - offset : 0;
    return *size ? file->data + segment->p_offset + offset : NULL;
}

const uint8_t *lap_binary_bytes(struct lap_binary *binary, uint64_t address, size_t *size)
{
    const GElf_Phdr *segment = binary->code ? lap_elf_segment(binary->code, address) : NULL;

    *size = 0;
    return segment ? segment_bytes(binary->code, segment, address - segment->p_vaddr, size) : NULL;
}

const uint8_t *lap_binary_constants(struct lap_binary *binary, uint64_t address, size_t *size)
{
    const GElf_Phdr *segment = binary->code ? lap_elf_segment(binary->code, address) : NULL;

    *size = 0;
    return segment && !(segment->p_flags & PF_W) ? lap_binary_bytes(binary, address, size) : NULL;
}

bool lap_binary_segment(const struct lap_binary *binary, size_t index, struct lap_segment *out)
{
    if (!binary->code || index >= binary->code->segments.count)
        return false;

    const GElf_Phdr *segment = &binary->code->segments.items[index];
    *out = (struct lap_segment){segment->p_vaddr, segment->p_offset, segment->p_filesz,
                                (segment->p_flags & PF_X) != 0};
    return true;
}

const uint8_t *lap_binary_image(const struct lap_binary *binary, size_t *size)
{
    *size = binary->code ? binary->code->size : 0;
    return binary->code ? binary->code->data : NULL;
}

bool lap_binary_may_mention(const struct lap_binary *binary, const char *text)
{
    if (!binary->code)
        return true;
    LAP_VEC_FOR (segment, &binary->code->segments) {
        size_t size;
        const uint8_t *bytes = segment_bytes(binary->code, segment, 0, &size);

        if (bytes && memmem(bytes, size, text, strlen(text)))
            return true;
    }
    return false;
}

bool lap_binary_address_of_offset(struct lap_binary *binary, uint64_t offset, uint64_t *address)
{
    const GElf_Phdr *found = NULL;

    if (!binary->code)
        return false;
    /*
     * A mapping starts at the page before its segment, which it may share with the end of another.
     * Those who ask are after code, so an executable segment wins such a page.
     */
    LAP_VEC_FOR (segment, &binary->code->segments) {
        uint64_t slack = segment->p_flags & PF_X ? segment->p_offset % 4096 : 0;

        if (offset - (segment->p_offset - slack) < segment->p_filesz + slack &&
            (!found || segment->p_flags & PF_X))
            found = segment;
    }
    if (found)
        *address = offset - found->p_offset + found->p_vaddr;
    return found != NULL;
}

/* Left alone, libdw would open the shared file by its name and not compare build-ids. */
static bool attach_shared_dwarf(struct lap_binary *binary)
{
    const char *path;
    const void *build_id;
    ssize_t size = dwelf_dwarf_gnu_debugaltlink(binary->dwarf, &path, &build_id);

    if (size <= 0)
        return size == 0;
    if (!lap_search_shared(binary, path, build_id, (size_t)size))
        return false;
    binary->shared_dwarf = lap_elf_begin_dwarf(binary->shared);
    if (binary->shared_dwarf)
        dwarf_setalt(binary->dwarf, binary->shared_dwarf);
    return binary->shared_dwarf != NULL;
}

Dwarf *lap_binary_dwarf(struct lap_binary *binary)
{
    if (binary->dwarf_opened)
        return binary->dwarf;
    binary->dwarf_opened = true;
    lap_search_debug(binary);
    if (!binary->debug || !binary->debug->has_dwarf)
        return NULL;
    binary->dwarf = lap_elf_begin_dwarf(binary->debug);
    if (!binary->dwarf) {
        binary->dwarf_problem = "its DWARF is damaged";
    } else if (!attach_shared_dwarf(binary)) {
        binary->dwarf_problem = "the file into which dwz moved some of its DWARF is missing";
        dwarf_end(LAP_TAKE(binary->dwarf));
    }
    return binary->dwarf;
}

const char *lap_binary_debug_problem(struct lap_binary *binary)
{
    Dwarf *dwarf = lap_binary_dwarf(binary);
    Dwarf_CU *at = NULL;
    Dwarf_Die split;
    uint8_t type;

    while (dwarf && !binary->dwarf_problem &&
           dwarf_get_units(dwarf, at, &at, NULL, &type, NULL, &split) == 0) {
        if (type != DW_UT_skeleton || split.addr)
            continue;

        const char *package =
            lap_pool_format(&binary->symbols->pool, "%s.dwp", binary->debug->path);
        binary->dwarf_problem =
            package && access(package, F_OK) == 0
                ? "its .dwp file was not read, which takes elfutils 0.191 or later"
                : "its DWARF is split, and a .dwo or .dwp file is missing";
    }
    return binary->dwarf_problem;
}

static struct lap_symbol_table *table_of(struct lap_binary *binary)
{
    struct lap_symbol_table *table = &binary->table;

    if (binary->table_read)
        return table;
    binary->table_read = true;
    lap_search_debug(binary);
    if (binary->code)
        lap_elf_read_symbols(binary->code, table);
    if (binary->debug && binary->debug != binary->code)
        lap_elf_read_symbols(binary->debug, table);
    if (binary->code && !binary->debug)
        binary->mini = lap_elf_open_mini_debug_info(binary->code);
    if (binary->mini)
        lap_elf_read_symbols(binary->mini, table);
    lap_ranges_sort(&table->ranges);
    return table;
}

uint64_t lap_binary_function_named(struct lap_binary *binary, const char *name)
{
    const struct lap_symbol_table *table = table_of(binary);
    uint64_t found = 0;

    LAP_VEC_FOR (range, &table->ranges) {
        const struct lap_elf_symbol *symbol = &table->symbols.items[range->item];

        if (!symbol->function || strcmp(symbol->name, name) != 0)
            continue;
        if (found && found != range->start)
            return 0;
        found = range->start;
    }
    return found;
}

static struct lap_elf_symbol *symbol_at(struct lap_binary *binary, uint64_t address,
                                        uint64_t *start)
{
    struct lap_symbol_table *table = table_of(binary);
    const struct lap_address_range *range = lap_ranges_find(&table->ranges, address);
    if (!range)
        return NULL;

    struct lap_elf_symbol *symbol = &table->symbols.items[range->item];
    if (!symbol->readable) {
        struct lap_pool *pool = &binary->symbols->pool;
        const char *bare = lap_pool_copy(pool, symbol->name, strcspn(symbol->name, "@"));
        const char *demangled = bare ? lap_demangle(pool, bare) : NULL;

        symbol->readable = demangled ? demangled : bare;
    }
    *start = range->start;
    return symbol;
}

const char *lap_binary_symbol(struct lap_binary *binary, uint64_t address, uint64_t *start)
{
    const struct lap_elf_symbol *symbol = symbol_at(binary, address, start);

    return symbol ? symbol->readable : NULL;
}

const char *lap_binary_function_symbol(struct lap_binary *binary, uint64_t address, uint64_t *start,
                                       bool *mangled)
{
    const struct lap_elf_symbol *symbol = symbol_at(binary, address, start);

    if (!symbol || !symbol->function)
        return NULL;
    *mangled = strncmp(symbol->name, "_Z", 2) == 0;
    return symbol->readable;
}
