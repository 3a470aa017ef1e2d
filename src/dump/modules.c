/* The address space: its mappings, and the modules that are or were loaded in it. */
#include "arena/check.h"
#include "base/cursor.h"
#include "base/macros.h"
#include "base/search.h"
#include "dump/state.h"
#include "os/line.h"

enum {
    MAX_NOTES = 16
};

static bool starts_with(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

bool lap_mapping_is_device(const struct lap_dump_mapping *mapping)
{
    const char *path = mapping->path;

    if (starts_with(path, "/dev/"))
        return !starts_with(path, "/dev/shm/") && !starts_with(path, "/dev/zero") &&
               !starts_with(path, "/dev/huge");
    return starts_with(path, "/sys/") || starts_with(path, "/proc/bus/") ||
           starts_with(path, "anon_inode:[vfio") || starts_with(path, "[vvar");
}

const struct lap_dump_mapping *lap_mapping_after(const struct lap_dump *dump, uint64_t address)
{
    const struct lap_dump_request *request = dump->request;
    size_t low = LAP_PARTITION(i, request->mapping_count, request->mappings[i].end <= address);

    return low < request->mapping_count ? &request->mappings[low] : NULL;
}

uint64_t lap_before_devices(const struct lap_dump *dump, uint64_t address, uint64_t size)
{
    const struct lap_dump_mapping *mapping =
        dump->has_devices ? lap_mapping_after(dump, address) : NULL;

    for (; mapping && mapping < dump->request->mappings + dump->request->mapping_count; mapping++) {
        uint64_t distance = mapping->start > address ? mapping->start - address : 0;

        if (distance >= size)
            break;
        if (lap_mapping_is_device(mapping))
            return distance;
    }
    return size;
}

#define READ_OBJECT(memory, address, object)                                                       \
    (lap_memory_read(memory, address, object, sizeof *(object)) == sizeof *(object))

static void find_build_id(struct lap_memory *memory, const Elf64_Phdr *segment,
                          struct lap_module_entry *module)
{
    uint64_t alignment = segment->p_align == 8 ? 8 : 4, offset = 0;
    struct {
        Elf64_Nhdr header;
        char owner[4];
    } note;
    bool follows_go = false; /* Go's linker ends the segment at its own note, before GNU's. */

    for (int i = 0; i < MAX_NOTES && (follows_go || offset + sizeof note <= segment->p_memsz);
         i++) {
        uint64_t address = module->bias + segment->p_vaddr + offset;

        if (!READ_OBJECT(memory, address, &note))
            return;

        uint64_t size = note.header.n_descsz;
        uint64_t skip = LAP_ROUND_UP(sizeof note.header + note.header.n_namesz, alignment);
        if (note.header.n_type == NT_GNU_BUILD_ID && memcmp(note.owner, "GNU", 4) == 0 &&
            size <= sizeof module->build_id &&
            lap_memory_read(memory, address + skip, module->build_id, size) == size)
            module->build_id_size = (uint32_t)size;
        follows_go = memcmp(note.owner, "Go\0", 4) == 0;
        offset += skip + LAP_ROUND_UP(size, alignment);
    }
}

size_t lap_module_segments(struct lap_memory *memory, uint64_t start,
                           Elf64_Phdr segments[LAP_MAX_SEGMENTS])
{
    Elf64_Ehdr header;

    if (!READ_OBJECT(memory, start, &header) || memcmp(header.e_ident, ELFMAG, SELFMAG) != 0 ||
        header.e_ident[EI_CLASS] != ELFCLASS64 || header.e_phnum > LAP_MAX_SEGMENTS)
        return 0;

    size_t size = header.e_phnum * sizeof *segments;
    return lap_memory_read(memory, start + header.e_phoff, segments, size) == size ? header.e_phnum
                                                                                   : 0;
}

bool lap_module_inspect(struct lap_memory *memory, uint64_t start, struct lap_module_entry *module)
{
    Elf64_Phdr segments[LAP_MAX_SEGMENTS];
    size_t count = lap_module_segments(memory, start, segments);

    module->start = start;
    module->end = 0;
    for (const Elf64_Phdr *segment = segments; segment < segments + count; segment++) {
        if (segment->p_type != PT_LOAD)
            continue;
        if (!module->end)
            module->bias = start - (segment->p_vaddr - segment->p_offset);
        module->end = module->bias + segment->p_vaddr + segment->p_memsz;
    }
    for (size_t i = 0; i < count; i++)
        if (segments[i].p_type == PT_NOTE)
            find_build_id(memory, &segments[i], module);
    return module->end > start;
}

/* Whether an ELF header may begin here: at the start of a file, or of code that was moved. */
static bool may_start_module(const struct lap_dump_mapping *mapping)
{
    return mapping->readable && !lap_mapping_is_device(mapping) &&
           (mapping->executable || (mapping->path[0] == '/' && !mapping->offset));
}

/* An ELF file that is only mapped as data has no executable memory where its code belongs. */
static bool is_loaded(const struct lap_dump *dump, const struct lap_module_entry *entry)
{
    Elf64_Phdr segments[LAP_MAX_SEGMENTS];
    size_t count = lap_module_segments(dump->request->memory, entry->start, segments);

    for (size_t i = 0; i < count; i++) {
        uint64_t address = entry->bias + segments[i].p_vaddr;
        const struct lap_dump_mapping *mapping = lap_mapping_after(dump, address);

        if (segments[i].p_type == PT_LOAD && segments[i].p_flags & PF_X)
            return mapping && mapping->start <= address && mapping->executable;
    }
    return false;
}

/*
 * A module's file. Loaders for huge pages copy its first segments into anonymous memory or a file
 * of their own, at offset 0, so a later mapping names it more surely than the first.
 */
static const char *path_of(const struct lap_dump *dump, const struct lap_dump_mapping *first,
                           uint64_t end)
{
    const struct lap_dump_mapping *limit = dump->request->mappings + dump->request->mapping_count;

    for (const struct lap_dump_mapping *next = first; next < limit && next->start < end; next++)
        if (next->offset && next->path[0] == '/')
            return next->path;
    return first->path;
}

static bool is_same(const struct lap_module_entry *a, const struct lap_module_entry *b)
{
    return a->start == b->start && a->end == b->end && a->build_id_size == b->build_id_size &&
           memcmp(a->build_id, b->build_id, a->build_id_size) == 0;
}

/* The kernel may put it in a gap between a library's segments, and on AArch64 usually does. */
static bool is_vdso(const char *path)
{
    return strcmp(path, "[vdso]") == 0;
}

/* The latest of the first `count` modules whose place this one has taken, or NULL. */
static struct lap_dump_module *find_predecessor(lap_module_list *list, size_t count,
                                                const struct lap_module_entry *entry)
{
    while (count-- > 0) {
        const struct lap_module_entry *other = &list->items[count].entry;

        if (other->start < entry->end && entry->start < other->end &&
            is_vdso(other->path) == is_vdso(entry->path))
            return &list->items[count];
    }
    return NULL;
}

static void add_recorded(struct lap_dump *dump, lap_module_list *list, bool presumed_mapped)
{
    for (size_t i = 0; i < dump->module_count; i++) {
        const struct lap_module_entry *entry = &dump->modules[i];

        if (!entry->check || entry->check != lap_module_check(entry) ||
            entry->build_id_size > sizeof entry->build_id)
            continue;

        struct lap_dump_module *earlier = find_predecessor(list, list->count, entry);
        if (earlier && is_same(&earlier->entry, entry))
            continue;
        if (earlier)
            earlier->mapped = false;

        struct lap_dump_module *module = LAP_LIST_ADD(&dump->scratch, list);
        if (!module)
            return;
        memcpy(&module->entry, entry, sizeof *entry - 1);
        module->mapped = presumed_mapped;
    }
}

void lap_modules_list(struct lap_dump *dump)
{
    lap_module_list *out = &dump->loaded;
    const struct lap_dump_request *request = dump->request;
    bool can_look = request->memory && request->mapping_count;

    add_recorded(dump, out, !can_look);

    size_t recorded = out->count;
    uint64_t covered = 0; /* lld and mold have the first page of a small file mapped again. */
    for (size_t i = 0; can_look && i < request->mapping_count; i++) {
        const struct lap_dump_mapping *mapping = &request->mappings[i];
        struct lap_module_entry entry = {0};

        if ((mapping->start < covered && !is_vdso(mapping->path)) || !may_start_module(mapping) ||
            !lap_module_inspect(request->memory, mapping->start, &entry) ||
            !is_loaded(dump, &entry))
            continue;
        covered = LAP_MAX(covered, entry.end);
        LAP_FORMAT(entry.path, "%s", is_vdso(mapping->path) ? mapping->path : "");

        struct lap_dump_module *module = find_predecessor(out, recorded, &entry);
        if (!module || !is_same(&module->entry, &entry)) {
            /* No event has named it, so it must not take over the addresses of one that was. */
            entry.since_ns = module ? dump->time_ns : 0;
            module = LAP_LIST_ADD(&dump->scratch, out);
            if (!module)
                return;
            memcpy(&module->entry, &entry, sizeof entry);
        }

        const char *path = path_of(dump, mapping, entry.end);
        const char *deleted = strstr(path, " (deleted)");
        if (*path)
            LAP_FORMAT(module->entry.path, "%.*s",
                       (int)(deleted ? (size_t)(deleted - path) : strlen(path)), path);
        module->mapped = true;
    }
}
