#include "record/unwind/modules.h"

#include <link.h>
#include <stdatomic.h>

#include "base/macros.h"

/* Libraries beyond this many are treated as plugins, which is only slower. */
#define MAX_PERMANENT 512

struct lap_unwind_module lap_unwind_program;

static struct lap_unwind_module permanent[MAX_PERMANENT]; /* Sorted by address. */
static size_t permanent_count;

uint64_t lap_unwind_take_keys(uint64_t count)
{
    /* Low keys stay unused, so that an empty cache entry matches none. */
    static _Atomic uint64_t next = 1 << 20;
    uint64_t first = atomic_fetch_add_explicit(&next, count, memory_order_relaxed);

    return (first + count) >> LAP_UNWIND_KEY_BITS ? 0 : first;
}

static const Elf64_Phdr *find_segment(const struct dl_phdr_info *info, uint32_t type)
{
    for (size_t i = 0; i < info->dlpi_phnum; i++)
        if (info->dlpi_phdr[i].p_type == type)
            return &info->dlpi_phdr[i];
    return NULL;
}

/* The entries of a module's dynamic section that are names. */
struct names {
    const Elf64_Dyn *next;
    const char *strings;
};

static struct names names_of(const struct dl_phdr_info *info)
{
    const Elf64_Phdr *segment = find_segment(info, PT_DYNAMIC);
    const Elf64_Dyn *first = segment ? (const void *)(info->dlpi_addr + segment->p_vaddr) : NULL;

    for (const Elf64_Dyn *entry = first; entry && entry->d_tag != DT_NULL; entry++) {
        uintptr_t address = entry->d_un.d_ptr;

        /* The loader relocates it in place, unless the section is read-only, as the vDSO's is. */
        if (entry->d_tag == DT_STRTAB)
            return (struct names){
                first, (const char *)(address + (address < info->dlpi_addr ? info->dlpi_addr : 0))};
    }
    return (struct names){0};
}

static const char *next_name(struct names *names, int64_t tag)
{
    for (; names->next && names->next->d_tag != DT_NULL; names->next++)
        if (names->next->d_tag == tag)
            return names->strings + names->next++->d_un.d_val;
    return NULL;
}

struct search {
    const char *name;
    int position;
};

/* Returns the position of the library with the name, counted from 1. */
static int match_library(struct dl_phdr_info *info, size_t size, void *argument)
{
    struct search *search = argument;
    struct names names = names_of(info);
    const char *own_name = next_name(&names, DT_SONAME);
    const char *slash = strrchr(info->dlpi_name, '/');

    (void)size;
    search->position++;
    if ((own_name && strcmp(own_name, search->name) == 0) ||
        (slash && strcmp(slash + 1, search->name) == 0) ||
        strcmp(info->dlpi_name, search->name) == 0)
        return search->position;
    return 0;
}

static struct lap_unwind_module describe(const struct dl_phdr_info *info, bool is_program)
{
    const Elf64_Phdr *header = find_segment(info, PT_GNU_EH_FRAME);
    struct lap_unwind_module module = {0};
    uintptr_t low = UINTPTR_MAX, high = 0;

    for (size_t i = 0; i < info->dlpi_phnum; i++) {
        const Elf64_Phdr *segment = &info->dlpi_phdr[i];

        if (segment->p_type == PT_LOAD && (segment->p_flags & PF_X)) {
            low = LAP_MIN(low, segment->p_vaddr);
            high = LAP_MAX(high, segment->p_vaddr + segment->p_memsz);
        }
    }
    if (low >= high)
        return module;
    module.start = info->dlpi_addr + low;
    module.size = high - low;
    module.first_key = lap_unwind_take_keys(module.size);
    module.index = lap_eh_index_of_header(header ? info->dlpi_addr + header->p_vaddr : 0);
    if (is_program && module.index.count == 0)
        module.index = lap_eh_index_of_program(info->dlpi_addr);
    return module;
}

struct survey {
    int position;
    int last_needed; /* The furthest position of a library that a permanent module needs. */
};

/*
 * The loader lists modules in the order in which they came. So all are permanent up to the last
 * that the program needs, directly or not, which takes in the preloaded ones.
 */
static int add_permanent(struct dl_phdr_info *info, size_t size, void *argument)
{
    struct survey *survey = argument;
    struct names names = names_of(info);

    (void)size;
    if (++survey->position > survey->last_needed || permanent_count == MAX_PERMANENT)
        return 1;
    for (const char *name; (name = next_name(&names, DT_NEEDED));) {
        int position = dl_iterate_phdr(match_library, &(struct search){name, 0});

        survey->last_needed = LAP_MAX(survey->last_needed, position);
    }

    struct lap_unwind_module module = describe(info, survey->position == 1);
    if (survey->position == 1)
        lap_unwind_program = module;

    size_t place = permanent_count++;
    for (; place > 0 && permanent[place - 1].start > module.start; place--)
        permanent[place] = permanent[place - 1];
    permanent[place] = module;
    return 0;
}

void lap_unwind_modules_init(void)
{
    if (permanent_count == 0)
        dl_iterate_phdr(add_permanent, &(struct survey){.last_needed = 1});
}

const struct lap_unwind_module *lap_unwind_module_at(uintptr_t address,
                                                     struct lap_unwind_module *scratch)
{
    static const struct lap_unwind_module none;
    size_t low = 0, high = permanent_count;

    if (address - lap_unwind_program.start < lap_unwind_program.size)
        return &lap_unwind_program;
    while (low < high) {
        size_t middle = (low + high) / 2;

        if (address < permanent[middle].start)
            high = middle;
        else if (address - permanent[middle].start >= permanent[middle].size)
            low = middle + 1;
        else
            return &permanent[middle];
    }
    return lap_unwind_plugin_at(address, scratch) ? scratch : &none;
}
