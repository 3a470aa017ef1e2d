/*
 * gdb takes a position-independent program's place from AT_ENTRY, then follows DT_DEBUG in the
 * program's dynamic section to the loader's r_debug and its chain of link_maps. lldb and elfutils
 * also use NT_FILE, and the build-id in each file's first page. A dump has none of that memory.
 */
#include "views/export/core_modules.h"

#include "analysis/resolve.h"
#include "base/cursor.h"

#include <gelf.h>

#define HAS_POINTER_AUTHENTICATION (UINT64_C(1) << 30) /* HWCAP_PACA */

#define PAGE 4096

/* Where the made-up loader tables go if it is free: far from anything mapped by default. */
#define TABLES_ADDRESS 0x1a571a9000

/* struct r_debug and struct link_map of <link.h>, for any 64-bit machine. */
struct loader_debug {
    uint64_t version, map, breakpoint, state, loader_base;
};

struct loader_map {
    uint64_t bias, name, dynamic, next, previous;
};

struct image {
    const struct lap_module *module;
    struct lap_binary *binary; /* NULL if it was not found; then what follows is zero. */
    const char *path;
    struct lap_cursor start; /* The file's first segment. */
    Elf64_Ehdr header;
    Elf64_Phdr dynamic;
};

typedef LAP_VEC(struct image) image_list;
LAP_DEFINE_AUTO(Elf, elf_end)

static void free_images(image_list *images)
{
    LAP_VEC_FREE(images);
}

static bool read_segment(const struct image *image, size_t index, Elf64_Phdr *segment)
{
    struct lap_cursor cursor = image->start;

    return index < image->header.e_phnum && lap_cursor_seek(&cursor, image->header.e_phoff) &&
           lap_cursor_skip(&cursor, index * sizeof *segment) &&
           lap_cursor_copy(&cursor, segment, sizeof *segment);
}

static struct lap_cursor bytes_at(struct lap_binary *binary, uint64_t address)
{
    size_t size = 0;
    const uint8_t *bytes = lap_binary_bytes(binary, address, &size);

    return lap_cursor_over(bytes, bytes ? size : 0);
}

static struct image find_image(struct lap_symbols *symbols, const struct lap_process *process,
                               const struct lap_module *module)
{
    struct image image = {module, .binary = lap_resolve_module(symbols, process, module)};
    struct image missing = {module, .path = module->path};
    Elf64_Phdr segment;

    if (!image.binary || !lap_binary_path(image.binary))
        return missing;
    image.path = lap_binary_path(image.binary);
    image.start = bytes_at(image.binary, module->start - module->bias);
    if (!lap_cursor_copy(&image.start, &image.header, sizeof image.header) ||
        memcmp(image.header.e_ident, ELFMAG, SELFMAG) != 0)
        return missing;
    for (size_t i = 0; read_segment(&image, i, &segment); i++)
        if (segment.p_type == PT_DYNAMIC)
            image.dynamic = segment;
    return image;
}

static int by_address(const void *a, const void *b)
{
    const struct image *left = a, *right = b;

    return (left->module->start > right->module->start) -
           (left->module->start < right->module->start);
}

/*
 * The modules that were mapped at the dump and have a file. lldb wants the program first, and
 * elfutils the others by address.
 */
static int find_images(const struct lap_export *job, const struct lap_process *process,
                       image_list *images, struct lap_error *err)
{
    for (size_t i = 0; i < process->modules.count; i++) {
        const struct lap_module *module = &process->modules.items[i];

        if (!module->mapped || !strchr(module->path, '/'))
            continue;

        struct image image = find_image(job->symbols, process, module);
        if (!LAP_VEC_PUSH(images, image))
            return lap_fail_memory(err);
        if (strcmp(module->path, process->executable) == 0) {
            images->items[images->count - 1] = images->items[0];
            images->items[0] = image;
        }
        if (!image.binary)
            lap_problem(&job->losses->problems, LAP_WARNING, module->path, LAP_NO_OFFSET,
                        "no file with its build-id was found, so a debugger will not find %s; "
                        "try --sysroot or --debug-dir",
                        images->items[0].module == module ? "the program or its libraries" : "it");
    }
    if (images->count > 1)
        qsort(images->items + 1, images->count - 1, sizeof *images->items, by_address);
    return 0;
}

static void put_pair(struct lap_out *out, uint64_t first, uint64_t second)
{
    lap_out_bytes(out, (uint64_t[]){first, second}, 2 * sizeof first);
}

/* The vDSO has no file, so a debugger reads all of it from memory. This machine's may match. */
static int add_vdso(const struct lap_export *job, const struct lap_process *process,
                    struct lap_saved_memory *memory, struct lap_out *auxv, struct lap_error *err)
{
    LAP_VEC_FOR (module, &process->modules) {
        bool is_vdso = !strchr(module->path, '/') && strstr(module->path, "vdso");
        struct lap_binary *binary =
            is_vdso ? lap_resolve_module(job->symbols, process, module) : NULL;
        size_t size = 0;
        const uint8_t *image = binary ? lap_binary_image(binary, &size) : NULL;

        if (image) {
            put_pair(auxv, AT_SYSINFO_EHDR, module->start);
            return lap_saved_memory_add(memory, module->start, image, size, err);
        }
    }
    return 0;
}

static void put_auxv(struct lap_out *out, const struct image *program)
{
    if (program && program->binary) {
        put_pair(out, AT_PHDR, program->module->start + program->header.e_phoff);
        put_pair(out, AT_PHENT, sizeof(Elf64_Phdr));
        put_pair(out, AT_PHNUM, program->header.e_phnum);
        put_pair(out, AT_ENTRY, program->module->bias + program->header.e_entry);
    }
    put_pair(out, AT_NULL, 0);
}

/* Writes an image's ranges, or with `names` its path once for each. Returns how many it has. */
static uint64_t put_mappings(struct lap_out *out, const struct image *image, bool names)
{
    uint64_t count = 0;
    Elf64_Phdr segment;

    for (size_t i = 0; read_segment(image, i, &segment); i++) {
        uint64_t start = image->module->bias + segment.p_vaddr;
        uint64_t end = start + segment.p_filesz;
        /* .bss starts within the last page, where the file has other bytes. */
        uint64_t range[] = {start / PAGE * PAGE,
                            segment.p_memsz > segment.p_filesz ? end : LAP_ROUND_UP(end, PAGE),
                            segment.p_offset / PAGE};

        if (segment.p_type != PT_LOAD || segment.p_filesz == 0)
            continue;
        if (names)
            lap_out_bytes(out, image->path, strlen(image->path) + 1);
        else
            lap_out_bytes(out, range, sizeof range);
        count++;
    }
    return count;
}

static void put_files(struct lap_out *out, image_list *images)
{
    uint64_t count = 0;

    put_pair(out, count, PAGE);
    LAP_VEC_FOR (image, images)
        count += put_mappings(out, image, false);
    LAP_VEC_FOR (image, images)
        put_mappings(out, image, true);
    memcpy(out->data, &count, sizeof count);
}

/* The loader's tables as they would lie at `address`. The program, which is first, has no name. */
static void put_tables(struct lap_out *out, image_list *images, uint64_t address)
{
    struct loader_debug debug = {.version = 1, .map = address + sizeof debug};
    size_t previous = 0;

    lap_out_bytes(out, &debug, sizeof debug);
    LAP_VEC_FOR (image, images) {
        const char *name = image == images->items ? "" : image->path;
        size_t here = out->used, name_size = strlen(name) + 1;
        uint64_t link = address + here;
        struct loader_map map = {image->module->bias, link + sizeof map,
                                 image->module->bias + image->dynamic.p_vaddr,
                                 .previous = previous ? address + previous : 0};

        if (!image->binary || out->error)
            continue;
        if (previous)
            memcpy(out->data + previous + offsetof(struct loader_map, next), &link, sizeof link);
        lap_out_bytes(out, &map, sizeof map);
        lap_out_bytes(out, name, name_size);
        lap_out_bytes(out, (uint64_t[]){0}, -name_size & 7);
        previous = here;
    }
}

/* The program's dynamic section, with DT_DEBUG filled in as the loader does. */
static int add_dynamic(struct lap_saved_memory *memory, const struct image *program,
                       uint64_t tables, struct lap_error *err)
{
    struct lap_cursor rest = bytes_at(program->binary, program->dynamic.p_vaddr);
    struct lap_cursor section = lap_cursor_slice(&rest, program->dynamic.p_filesz);
    uint64_t address = program->module->bias + program->dynamic.p_vaddr;
    Elf64_Dyn entry;
    int status = 0;

    for (; status == 0 && lap_cursor_copy(&section, &entry, sizeof entry);
         address += sizeof entry) {
        if (entry.d_tag == DT_DEBUG)
            entry.d_un.d_ptr = tables;
        status = lap_saved_memory_add(memory, address, &entry, sizeof entry, err);
    }
    return status;
}

static int add_tables(struct lap_saved_memory *memory, image_list *images, struct lap_error *err)
{
    LAP_SCOPED(lap_out_close) struct lap_out tables = {0};
    const struct lap_saved_memory_piece *next;
    uint64_t address = TABLES_ADDRESS;

    if (!images->count || !images->items[0].dynamic.p_filesz)
        return 0;
    if (lap_out_open(&tables, -1, err) < 0)
        return LAP_NO_MEMORY;
    put_tables(&tables, images, address);
    while ((next = lap_saved_memory_next(memory, address)) &&
           next->address < address + tables.used && next->address + next->size < INT64_MAX)
        address = LAP_ROUND_UP(next->address + next->size, PAGE);
    tables.used = 0;
    put_tables(&tables, images, address);

    int status = tables.error
                     ? lap_fail_memory(err)
                     : lap_saved_memory_add(memory, address, tables.data, tables.used, err);
    return status < 0 ? status : add_dynamic(memory, &images->items[0], address, err);
}

/* Where the image has a variable that it exports; 0 if it has none of that name. */
static uint64_t find_export(const struct image *image, const char *name)
{
    size_t size = 0;
    const uint8_t *file = image->binary ? lap_binary_image(image->binary, &size) : NULL;
    LAP_AUTO(elf_end) Elf *elf = file ? elf_memory((char *)file, size) : NULL;
    GElf_Shdr header;
    GElf_Sym symbol;

    for (Elf_Scn *section = NULL; elf && (section = elf_nextscn(elf, section));) {
        if (!gelf_getshdr(section, &header) || header.sh_type != SHT_DYNSYM)
            continue;
        for (int i = 0; gelf_getsym(elf_getdata(section, NULL), i, &symbol); i++) {
            const char *found = elf_strptr(elf, header.sh_link, symbol.st_name);

            if (symbol.st_shndx != SHN_UNDEF && found && strcmp(found, name) == 0)
                return image->module->bias + symbol.st_value;
        }
    }
    return 0;
}

/* Makes a list head in the loader's `globals` empty. libc describes where each lies. */
static int add_empty_list(struct lap_saved_memory *memory, const struct image *libc,
                          uint64_t globals, const char *description, struct lap_error *err)
{
    uint64_t address = find_export(libc, description);
    struct lap_cursor words = bytes_at(libc->binary, address - libc->module->bias);

    lap_cursor_skip(&words, 2 * sizeof(uint32_t)); /* Its size in bits, and a count. */

    uint64_t head = globals + lap_cursor_u32(&words), links[] = {head, head};
    return address && !words.overrun ? lap_saved_memory_add(memory, head, links, sizeof links, err)
                                     : 0;
}

/*
 * glibc's libthread_db walks the lists of threads. If it cannot, gdb opens the core with a
 * screenful of warnings; if they are empty, it is content with the threads in the notes.
 */
static int add_thread_lists(struct lap_saved_memory *memory, image_list *images,
                            struct lap_error *err)
{
    uint64_t globals = 0;
    int status = 0;

    LAP_VEC_FOR (image, images)
        globals = globals ? globals : find_export(image, "_rtld_global");
    LAP_VEC_FOR (libc, images) {
        uint64_t pointer = globals ? find_export(libc, "__nptl_rtld_global") : 0;

        if (!pointer)
            continue;
        status = lap_saved_memory_add(memory, pointer, &globals, sizeof globals, err);
        if (status == 0)
            status =
                add_empty_list(memory, libc, globals, "_thread_db_rtld_global__dl_stack_used", err);
        if (status == 0)
            status =
                add_empty_list(memory, libc, globals, "_thread_db_rtld_global__dl_stack_user", err);
        break;
    }
    return status;
}

int lap_core_describe_modules(const struct lap_export *job, const struct lap_process *process,
                              struct lap_saved_memory *memory, struct lap_out *auxv,
                              struct lap_out *files, struct lap_error *err)
{
    LAP_SCOPED(free_images) image_list images = {0};
    int status = find_images(job, process, &images, err);

    if (status == 0)
        status = add_tables(memory, &images, err);
    if (status == 0)
        status = add_thread_lists(memory, &images, err);
    if (status == 0)
        status = add_vdso(job, process, memory, auxv, err);
    for (size_t i = 0; i < images.count && status == 0; i++)
        status =
            lap_saved_memory_add(memory, images.items[i].module->start, images.items[i].start.data,
                                 LAP_MIN(images.items[i].start.size, PAGE), err);
    if (status < 0)
        return status;
    /* gdb heeds the masks of pointer authentication only if it is told of that feature. */
    if (lap_arch_info(process->arch)->signs_returns)
        put_pair(auxv, AT_HWCAP, HAS_POINTER_AUTHENTICATION);
    put_auxv(auxv, images.items);
    put_files(files, &images);
    return lap_saved_memory_seal(memory, err);
}
