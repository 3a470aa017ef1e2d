/*
 * Keeps the arena's list of modules, so that addresses can be named after a kill or a dlclose().
 * A library that is opened later is added when a tracepoint or a backtrace first meets it.
 */
#include "arena/check.h"
#include "arena/clock.h"
#include "base/macros.h"
#include "os/libc.h"
#include "os/line.h"
#include "record/recorder.h"

#include <dlfcn.h>
#include <link.h>
#include <sys/auxv.h>
#include <sys/syscall.h>
#include <unistd.h>

/* The loader has mapped these headers, so they can be read as they are. */
static void read_directly(struct lap_memory *self, struct lap_read *reads, size_t count)
{
    (void)self;
    for (struct lap_read *read = reads; read < reads + count; read++) {
        memcpy(read->into, (const void *)read->address, read->size);
        read->got = read->size;
    }
}

static bool is_latest_there(const struct lap_tables *tables, const struct lap_module_entry *entry)
{
    uint32_t count = atomic_load(&tables->arena->module_count);

    for (size_t i = LAP_MIN(count, LAP_MAX_MODULES); i-- > 0;) {
        const struct lap_module_entry *known =
            LAP_TABLE_ITEM(tables, LAP_TABLE_MODULES, struct lap_module_entry, i);

        if (known && known->check && known->start < entry->end && entry->start < known->end)
            return known->start == entry->start && known->end == entry->end &&
                   memcmp(known->build_id, entry->build_id, sizeof entry->build_id) == 0 &&
                   (entry->build_id_size || strcmp(known->path, entry->path) == 0);
    }
    return false;
}

static void set_path(struct lap_module_entry *entry, const char *name)
{
    size_t used = 0;

    if (entry->start == getauxval(AT_SYSINFO_EHDR))
        name = "[vdso]";
    else if (!*name)
        name = lap_recorder.identity.executable;
    else if (*name != '/' && syscall(SYS_getcwd, entry->path, sizeof entry->path / 2) > 0)
        used = strlen(entry->path);
    lap_format(entry->path + used, sizeof entry->path - used, "%s%s", used ? "/" : "", name);
}

static void record_module(struct lap_tables *tables, uint64_t start, const char *name,
                          uint64_t since_ns)
{
    struct lap_memory memory = {read_directly};
    struct lap_module_entry entry = {.since_ns = since_ns};

    if (!lap_module_inspect(&memory, start, &entry))
        return;
    set_path(&entry, name);
    if (is_latest_there(tables, &entry))
        return;

    uint32_t index = atomic_fetch_add(&tables->arena->module_count, 1);
    struct lap_module_entry *stored =
        index < LAP_MAX_MODULES
            ? LAP_TABLE_MAKE_ITEM(tables, LAP_TABLE_MODULES, struct lap_module_entry, index)
            : NULL;
    if (!stored) {
        atomic_fetch_add(&tables->arena->losses[LAP_LOST_MODULES], 1);
        return;
    }
    memcpy(stored, &entry, sizeof entry);
    atomic_store(&stored->check, lap_module_check(&entry));
}

static int record_loaded(struct dl_phdr_info *info, size_t size, void *tables)
{
    (void)size;
    for (size_t i = 0; i < info->dlpi_phnum; i++) {
        const ElfW(Phdr) *segment = &info->dlpi_phdr[i];

        if (segment->p_type == PT_LOAD && segment->p_offset == 0 && (segment->p_flags & PF_R)) {
            record_module(tables, info->dlpi_addr + segment->p_vaddr, info->dlpi_name, 0);
            break;
        }
    }
    return 0;
}

void lap_modules_record_all(struct lap_tables *tables)
{
    dl_iterate_phdr(record_loaded, tables);
}

/* A backtrace meets a module after its event has read the clock, and must be named from it. */
__attribute__((unused)) static uint64_t time_of_event(const struct lap_session *session)
{
    const uint64_t less_than_loading_takes_ns = 5000;
    const struct lap_writer *writer = lap_own_writer;
    struct lap_instant now = lap_instant_now(session->identity.ns_per_tick);

    if (writer && !lap_writer_is_idle(writer) && writer->last.counter)
        now.clock_ns -=
            lap_ticks_to_ns(now.counter - writer->last.counter, session->identity.ns_per_tick);
    return now.clock_ns - less_than_loading_takes_ns;
}

void lap_module_seen(uintptr_t address)
{
#if __GLIBC_PREREQ(2, 35)
    struct lap_session *session = lap_session_if_begun();
    struct dl_find_object found;

    if (!session || _dl_find_object((void *)address, &found) != 0 || !*found.dlfo_link_map->l_name)
        return;
    record_module(&session->tables, (uintptr_t)found.dlfo_map_start, found.dlfo_link_map->l_name,
                  time_of_event(session));
#else
    /* No lock-free way to ask: dumps then know only the libraries that are still loaded. */
    (void)address;
#endif
}
