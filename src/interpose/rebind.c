/*
 * Puts the wrappers in front of libc in a program that links liblastlap and is not preloaded, by
 * changing the addresses that the loader has put in each module's global offset table.
 *
 * Exporting libc's names from liblastlap would do that only for some orders of linking, and would
 * take effect without lap_start(). Libraries that are opened later are left as they are.
 */
#include "arch/signals.h"
#include "base/macros.h"
#include "interpose/next.h"

#include <dlfcn.h>
#include <link.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

extern struct lap_wrapped *const lap_wrappers_of_threads[], *const lap_wrappers_of_processes[];
extern struct lap_wrapped *const lap_wrappers_of_actions[], *const lap_wrappers_of_limits[];
extern struct lap_wrapped *const lap_wrappers_of_cxx[], *const lap_wrappers_of_rust[];

const struct lap_hooks *lap_recorder_hooks = &lap_own_hooks;

static struct group {
    struct lap_wrapped *const *functions;
    bool is_preloaded;   /* `lastlap run` exports the same wrappers. */
    const char *only_if; /* For modules that import this too. */
    bool wanted;
} groups[] = {
    {lap_wrappers_of_actions, true},
    {lap_wrappers_of_threads, true},
    {lap_wrappers_of_processes, true},
    {lap_wrappers_of_limits, true},
    {lap_wrappers_of_cxx},
    {lap_wrappers_of_rust, false, "_Unwind_Backtrace"},
};

static struct dl_phdr_info program;

struct module {
    uintptr_t bias;
    const ElfW(Sym) * symbols;
    const char *names;
    struct {
        const ElfW(Rela) * items;
        size_t size;
    } relocations[2];
    uintptr_t relro_start, relro_end; /* The pages that the loader has made read-only. */
};

static uintptr_t page_of(uintptr_t address)
{
    return address & -(uintptr_t)getpagesize();
}

static void read_dynamic(const ElfW(Dyn) * entry, struct module *module)
{
    for (; entry->d_tag != DT_NULL; entry++) {
        /* glibc has relocated these in place, and musl has not. */
        uintptr_t value = entry->d_un.d_val;
        const void *address = (const void *)(value < module->bias ? module->bias + value : value);

        if (entry->d_tag == DT_SYMTAB)
            module->symbols = address;
        else if (entry->d_tag == DT_STRTAB)
            module->names = address;
        else if (entry->d_tag == DT_JMPREL || entry->d_tag == DT_RELA)
            module->relocations[entry->d_tag == DT_RELA].items = address;
        else if (entry->d_tag == DT_PLTRELSZ || entry->d_tag == DT_RELASZ)
            module->relocations[entry->d_tag == DT_RELASZ].size = value;
    }
}

/* The next slot through which the module calls a function by name, or NULL. *at starts at 0. */
static uintptr_t *next_slot(const struct module *module, size_t *at, const char **name)
{
    size_t first = module->relocations[0].size / sizeof(ElfW(Rela));
    size_t total = first + module->relocations[1].size / sizeof(ElfW(Rela));

    while (*at < total) {
        size_t i = (*at)++;
        const ElfW(Rela) *relocation =
            &module->relocations[i >= first].items[i - (i >= first) * first];
        uint32_t type = ELF64_R_TYPE(relocation->r_info);

        if (!lap_native_is_symbol_slot(type))
            continue;
        *name = module->names + module->symbols[ELF64_R_SYM(relocation->r_info)].st_name;
        return (uintptr_t *)(module->bias + relocation->r_offset);
    }
    return NULL;
}

static bool imports(const struct module *module, const char *wanted)
{
    const char *name;

    for (size_t at = 0; next_slot(module, &at, &name);)
        if (strcmp(name, wanted) == 0)
            return true;
    return false;
}

static void set_slot(const struct module *module, uintptr_t *slot, uintptr_t value)
{
    bool protected = (uintptr_t)slot >= module->relro_start && (uintptr_t)slot < module->relro_end;
    void *page = (void *)page_of((uintptr_t)slot);

    if (protected && mprotect(page, 1, PROT_READ | PROT_WRITE) < 0)
        return;
    __atomic_store_n(slot, value, __ATOMIC_RELEASE);
    if (protected)
        mprotect(page, 1, PROT_READ);
}

static bool is_in(const struct dl_phdr_info *info, uintptr_t address)
{
    for (const ElfW(Phdr) *segment = info->dlpi_phdr; segment < info->dlpi_phdr + info->dlpi_phnum;
         segment++)
        if (segment->p_type == PT_LOAD &&
            address - info->dlpi_addr - segment->p_vaddr < segment->p_memsz)
            return true;
    return false;
}

static void rebind_slot(const struct dl_phdr_info *info, const struct module *module,
                        uintptr_t *slot, const char *name)
{
    for (const struct group *group = groups; group < groups + LAP_COUNT(groups); group++) {
        for (struct lap_wrapped *const *each = group->functions; group->wanted && *each; each++) {
            const struct lap_wrapped *wrapped = *each;

            if (wrapped->name[0] != name[0] || strcmp(wrapped->name, name) != 0)
                continue;
            /*
             * A definition in the executable is a sanitizer's or the program's own, which it calls
             * directly; or it is a stub that jumps through the very slot that would be changed.
             */
            if (!wrapped->next || is_in(&program, (uintptr_t)wrapped->next))
                return;
            /* It may be bound to another version or definition. If it is lazy, it points here. */
            bool is_usual = *slot == (uintptr_t)wrapped->next || is_in(info, *slot);
            if (is_usual && (!group->only_if || imports(module, group->only_if)))
                set_slot(module, slot, (uintptr_t)wrapped->wrapper);
        }
    }
}

static int rebind_module(struct dl_phdr_info *info, size_t size, void *unused)
{
    struct module module = {info->dlpi_addr};
    const char *name;

    (void)size;
    (void)unused;
    for (const ElfW(Phdr) *segment = info->dlpi_phdr; segment < info->dlpi_phdr + info->dlpi_phnum;
         segment++) {
        uintptr_t start = info->dlpi_addr + segment->p_vaddr;

        if (segment->p_type == PT_DYNAMIC)
            read_dynamic((const void *)start, &module);
        if (segment->p_type == PT_GNU_RELRO) {
            module.relro_start = page_of(start);
            module.relro_end = page_of(start + segment->p_memsz);
        }
    }
#if __GLIBC__ == 2 && __GLIBC_MINOR__ >= 35
    /* Another thread's dlopen() may still be relocating it. This finds it only after that. */
    struct dl_find_object found;
    if (_dl_find_object((void *)module.symbols, &found) != 0)
        return 0;
#endif

    size_t at = 0;
    for (uintptr_t *slot;
         module.symbols && module.names && (slot = next_slot(&module, &at, &name));)
        rebind_slot(info, &module, slot, name);
    return 0;
}

static int take_first(struct dl_phdr_info *info, size_t size, void *unused)
{
    (void)size;
    (void)unused;
    program = (struct dl_phdr_info){
        .dlpi_addr = info->dlpi_addr, .dlpi_phdr = info->dlpi_phdr, .dlpi_phnum = info->dlpi_phnum};
    return 1;
}

bool lap_rebind(bool preloaded)
{
    /* A static program has no table of names to look in. */
    if (!dlsym(RTLD_DEFAULT, "exit")) {
        dlerror();
        return false;
    }
    dl_iterate_phdr(take_first, NULL);
    for (struct group *group = groups; group < groups + LAP_COUNT(groups); group++) {
        group->wanted = !(preloaded && group->is_preloaded);
        for (struct lap_wrapped *const *each = group->functions; group->wanted && *each; each++)
            if (!((*each)->next = (void (*)(void))dlsym(RTLD_DEFAULT, (*each)->name)))
                dlerror();
    }
    dl_iterate_phdr(rebind_module, NULL);
    return true;
}
