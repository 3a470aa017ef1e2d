/* Where a binary and its debug file may be. docs/symbols.md lists the places in this order. */
#include "symbols/binary.h"

#include "base/macros.h"

#include <dlfcn.h>
#include <elfutils/libdwelf.h>
#include <fts.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>

#define SYSTEM_DEBUG_DIR "/usr/lib/debug"

struct search {
    struct lap_binary *binary;
    struct lap_symbols *symbols;
    struct lap_elf **goal; /* The search is over once this is set. */
    const uint8_t *build_id;
    size_t build_id_size;
    const char *sysroot;                /* "" if there is none. */
    char hex[2 * LAP_MAX_BUILD_ID + 2]; /* ab/cdef... */
};

static struct search search_for(struct lap_binary *binary, struct lap_elf **goal,
                                const uint8_t *build_id, size_t build_id_size)
{
    const char *sysroot = binary->symbols->paths.sysroot;
    struct search search = {binary, binary->symbols, goal, build_id, build_id_size};
    char *at = search.hex;

    search.sysroot = sysroot ? sysroot : "";
    for (size_t i = 0; i < LAP_MIN(build_id_size, LAP_MAX_BUILD_ID); i++)
        at += sprintf(at, i ? "%02x" : "%02x/", build_id[i]);
    return search;
}

static bool matches(const struct search *search, const struct lap_elf *file)
{
    return !search->build_id_size ||
           (file->build_id_size == search->build_id_size &&
            memcmp(file->build_id, search->build_id, search->build_id_size) == 0);
}

static int richness(const struct lap_elf *file)
{
    return !file ? 0 : file->has_dwarf ? 2 : file->has_symtab;
}

static bool is_over(const struct search *search)
{
    /* A symbol table will do for a debug file, but only if no DWARF turns up. */
    if (search->goal == &search->binary->debug)
        return richness(*search->goal) == 2;
    return *search->goal != NULL;
}

/* Takes the file, and keeps it for whatever it has that the binary still lacks. */
static void offer(struct search *search, struct lap_elf *file)
{
    struct lap_binary *binary = search->binary;

    if (!file || !matches(search, file)) {
        lap_elf_close(file);
        return;
    }
    if (search->goal == &binary->shared) {
        binary->shared = file;
        return;
    }
    if (!binary->code && file->has_code)
        binary->code = file;
    if (!binary->debug_searched && richness(file) > richness(binary->debug)) {
        if (binary->debug != binary->code)
            lap_elf_close(binary->debug);
        binary->debug = file;
    }
    if (file != binary->code && file != binary->debug)
        lap_elf_close(file);
}

__attribute__((format(printf, 2, 3))) static void try_path(struct search *search,
                                                           const char *format, ...)
{
    char path[PATH_MAX];
    va_list args;

    if (is_over(search))
        return;
    va_start(args, format);
    int length = vsnprintf(path, sizeof path, format, args);
    va_end(args);
    if (length > 0 && length < PATH_MAX)
        offer(search, lap_elf_open(path));
}

/* Under the sysroot, and on this machine too where a build-id can tell whether that is right. */
static void try_rooted(struct search *search, const char *start, const char *rest)
{
    if (*search->sysroot)
        try_path(search, "%s%s%s%s", search->sysroot, *start == '/' ? "" : "/", start, rest);
    if (!*search->sysroot || search->build_id_size)
        try_path(search, "%s%s", start, rest);
}

static void try_build_id_trees(struct search *search, const char *suffix)
{
    const struct lap_symbol_paths *paths = &search->symbols->paths;
    char name[sizeof search->hex + 32];

    snprintf(name, sizeof name, "/.build-id/%s%s", search->hex, suffix);
    for (size_t i = 0; i < paths->debug_dir_count; i++)
        try_path(search, "%s%s", paths->debug_dirs[i], name);
    try_rooted(search, SYSTEM_DEBUG_DIR, name);
}

static void try_perf_cache(struct search *search, const char *path, const char *name)
{
    const char *cache = search->symbols->paths.buildid_dir, *hex = search->hex;

    if (!cache)
        return;
    try_path(search, "%s/.build-id/%s/%s", cache, hex, name);
    try_path(search, "%s/.build-id/%s", cache, hex);
    /* The links above do not survive every way of copying a cache. */
    try_path(search, "%s/%s/%.2s%s/%s", cache, path, hex, hex + 3, name);
}

struct indexed_file {
    const char *path;
    struct indexed_file *next;
};

static void index_file(struct lap_symbols *symbols, const char *path)
{
    LAP_AUTO(lap_elf_close) struct lap_elf *file = lap_elf_open(path);

    if (!file || !file->build_id_size)
        return;

    uint64_t key = lap_hash(file->build_id, file->build_id_size, 0);
    struct indexed_file *entry = LAP_POOL_NEW(&symbols->pool, struct indexed_file, 1);
    if (!entry || !(entry->path = lap_pool_string(&symbols->pool, path)))
        return;
    entry->next = lap_map_get(&symbols->folder_index, key);
    lap_map_put(&symbols->folder_index, key, entry);
}

static void index_folder(struct lap_symbols *symbols, const char *folder)
{
    char *roots[] = {(char *)folder, NULL};
    FTS *tree = fts_open(roots, FTS_PHYSICAL | FTS_COMFOLLOW | FTS_NOCHDIR, NULL);

    if (!tree)
        return;
    for (const FTSENT *entry; (entry = fts_read(tree));)
        if (entry->fts_info == FTS_F || entry->fts_info == FTS_SL)
            index_file(symbols, entry->fts_path);
    fts_close(tree);
}

/* People keep their builds under any names, so the last resort is to read every file's build-id. */
static void try_debug_dirs(struct search *search, const char *name)
{
    struct lap_symbols *symbols = search->symbols;

    for (size_t i = 0; i < symbols->paths.debug_dir_count; i++) {
        try_path(search, "%s/%s", symbols->paths.debug_dirs[i], name);
        try_path(search, "%s/%s.debug", symbols->paths.debug_dirs[i], name);
    }
    if (is_over(search))
        return;
    for (size_t i = 0; i < symbols->paths.debug_dir_count && !symbols->folders_indexed; i++)
        index_folder(symbols, symbols->paths.debug_dirs[i]);
    symbols->folders_indexed = true;

    const struct indexed_file *entry =
        lap_map_get(&symbols->folder_index, lap_hash(search->build_id, search->build_id_size, 0));
    for (; entry; entry = entry->next)
        try_path(search, "%s", entry->path);
}

/* The client is loaded only when a server is configured: it brings in some thirty libraries. */
typedef int debuginfod_find(void *client, const unsigned char *build_id, int size, char **path);

struct lap_debuginfod {
    void *client;
    debuginfod_find *find_executable, *find_debuginfo;
    void (*end)(void *client);
};

static struct lap_debuginfod *debuginfod_open(struct lap_pool *pool)
{
    struct lap_debuginfod *debuginfod = LAP_POOL_NEW(pool, struct lap_debuginfod, 1);
    const char *servers = getenv("DEBUGINFOD_URLS");
    void *library = servers && *servers ? dlopen("libdebuginfod.so.1", RTLD_LAZY) : NULL;

    if (!debuginfod || !library)
        return debuginfod;

    void *(*begin)(void) = (void *(*)(void))dlsym(library, "debuginfod_begin");
    debuginfod->find_executable = (debuginfod_find *)dlsym(library, "debuginfod_find_executable");
    debuginfod->find_debuginfo = (debuginfod_find *)dlsym(library, "debuginfod_find_debuginfo");
    debuginfod->end = (void (*)(void *))dlsym(library, "debuginfod_end");
    if (begin && debuginfod->find_executable && debuginfod->find_debuginfo && debuginfod->end)
        debuginfod->client = begin();
    return debuginfod;
}

void lap_debuginfod_close(struct lap_debuginfod *debuginfod)
{
    if (debuginfod && debuginfod->client)
        debuginfod->end(debuginfod->client);
}

static void try_debuginfod(struct search *search)
{
    struct lap_symbols *symbols = search->symbols;
    LAP_AUTO_FREE char *path = NULL;

    if (is_over(search))
        return;
    if (!symbols->debuginfod)
        symbols->debuginfod = debuginfod_open(&symbols->pool);

    struct lap_debuginfod *debuginfod = symbols->debuginfod;
    if (!debuginfod || !debuginfod->client)
        return;

    debuginfod_find *find = search->goal == &search->binary->code ? debuginfod->find_executable
                                                                  : debuginfod->find_debuginfo;
    LAP_AUTO_CLOSE int fd =
        find(debuginfod->client, search->build_id, (int)search->build_id_size, &path);
    if (fd >= 0)
        try_path(search, "%s", path);
}

void lap_search_code(struct lap_binary *binary, const char *path)
{
    struct search search =
        search_for(binary, &binary->code, binary->build_id, binary->build_id_size);
    bool vdso = strstr(basename(path), "vdso") != NULL;

    try_rooted(&search, path, "");
    if (!search.build_id_size)
        return;
    if (vdso && !is_over(&search))
        offer(&search, lap_elf_open_vdso());
    if (*search.sysroot)
        try_path(&search, "%s/%s", search.sysroot, basename(path));
    try_perf_cache(&search, path, vdso ? "vdso" : "elf");
    try_build_id_trees(&search, "");
    try_debug_dirs(&search, basename(path));
    try_debuginfod(&search);
}

/* The places that gdb tries for a .gnu_debuglink, beside a file. */
static void try_beside(struct search *search, const char *path, const char *name)
{
    int folder = (int)(basename(path) - path);
    char beside[PATH_MAX];

    snprintf(beside, sizeof beside, "%.*s", folder, path);
    try_rooted(search, beside, name);
    snprintf(beside, sizeof beside, "%.*s.debug/", folder, path);
    try_rooted(search, beside, name);
    snprintf(beside, sizeof beside, SYSTEM_DEBUG_DIR "/%.*s", folder, path);
    try_rooted(search, beside, name);
}

void lap_search_debug(struct lap_binary *binary)
{
    struct search search =
        search_for(binary, &binary->debug, binary->build_id, binary->build_id_size);
    const char *path = binary->wanted_path;
    char name[NAME_MAX + 1];
    GElf_Word checksum;

    if (search.build_id_size && !binary->debug_searched) {
        const char *link =
            binary->code ? dwelf_elf_gnu_debuglink(binary->code->elf, &checksum) : NULL;

        snprintf(name, sizeof name, link ? "%s" : "%s.debug", link ? link : basename(path));
        try_build_id_trees(&search, ".debug");
        try_beside(&search, path, name);
        try_perf_cache(&search, path, "debug");
        try_debug_dirs(&search, basename(path));
        try_debuginfod(&search);
    }
    binary->debug_searched = true;
}

struct lap_elf *lap_search_shared(struct lap_binary *binary, const char *path,
                                  const uint8_t *build_id, size_t build_id_size)
{
    struct search search = search_for(binary, &binary->shared, build_id, build_id_size);
    LAP_AUTO_FREE char *debug = realpath(binary->debug->path, NULL);

    if (*path == '/')
        try_rooted(&search, path, "");
    else if (debug)
        try_path(&search, "%.*s%s", (int)(basename(debug) - debug), debug, path);
    try_build_id_trees(&search, ".debug");
    try_debug_dirs(&search, basename(path));
    try_debuginfod(&search);
    return binary->shared;
}
