/* Finding DPDK's trace buffers, and describing them in the arena for whoever makes a dump. */
#include "arena/clock.h"
#include "base/macros.h"
#include "base/scope.h"
#include "dpdk/functions.h"
#include "dpdk/metadata.h"
#include "dpdk/version.h"
#include "os/line.h"
#include "record/api.h"

#include <dlfcn.h>
#include <link.h>
#include <pthread.h>
#include <time.h>

_Static_assert(sizeof(struct lap_dpdk_buffer) == sizeof(struct __rte_trace_header) &&
                   offsetof(struct lap_dpdk_buffer, lcore) ==
                       offsetof(struct __rte_trace_header, stream_header.lcore_id),
               "the dumper reads DPDK's buffers without its headers");

/* Releases before 20.05 lack it, and can still have their packets recorded. */
#pragma weak per_lcore_trace_mem

struct search {
    const struct lap_dpdk_annex *annex;
    uint32_t class_count;
    const struct lap_dpdk_registry *found;
};

static bool is_registry(const struct lap_dpdk_registry *registry, const struct search *search)
{
    /* More tracepoints may have been registered since the metadata was made. */
    return memcmp(registry->uuid, search->annex->uuid, sizeof(registry->uuid)) == 0 &&
           registry->discards == (uint32_t)lap_dpdk.rte_trace_mode_get() &&
           registry->buffer_size != 0 && registry->class_count >= search->class_count &&
           registry->class_count <= 1U << 16 && registry->start_nanoseconds < LAP_NS_PER_S &&
           registry->start_counter <= rte_get_tsc_cycles();
}

static bool holds_address(const struct dl_phdr_info *module, uintptr_t address)
{
    for (size_t i = 0; i < module->dlpi_phnum; i++)
        if (address - module->dlpi_addr - module->dlpi_phdr[i].p_vaddr <
            module->dlpi_phdr[i].p_memsz)
            return true;
    return false;
}

/*
 * DPDK exports no way to its list of buffers. That is in a static struct which also holds the
 * trace's uuid, so the uuid is looked for in the data of the module that has the EAL.
 */
static int search_module(struct dl_phdr_info *module, size_t size, void *argument)
{
    struct search *search = argument;

    (void)size;
    if (!holds_address(module, (uintptr_t)lap_dpdk.rte_trace_metadata_dump))
        return 0;
    for (size_t i = 0; i < module->dlpi_phnum; i++) {
        const Elf64_Phdr *segment = &module->dlpi_phdr[i];
        uintptr_t start = module->dlpi_addr + segment->p_vaddr, end = start + segment->p_filesz;

        if (segment->p_type != PT_LOAD || !(segment->p_flags & PF_W))
            continue;
        for (uintptr_t at = LAP_ROUND_UP(start, 4); at + sizeof(*search->found) <= end; at += 4) {
            if (is_registry((const void *)at, search)) {
                search->found = (const void *)at;
                return 1;
            }
        }
    }
    return 1;
}

/*
 * glibc describes its structs for debuggers, each member as three numbers: the last is its offset.
 */
static bool debugger_offset(const char *description, int64_t *out)
{
    const uint32_t *numbers = dlsym(RTLD_DEFAULT, description);

    *out = numbers ? numbers[2] : 0;
    return numbers != NULL;
}

/* DPDK's buffers do not name their threads, but each thread's own storage names its buffer. */
static struct lap_dpdk_threads describe_threads(void)
{
    const uintptr_t *loader = dlsym(RTLD_DEFAULT, "__nptl_rtld_global");
    int64_t used, user, node, tid;

    if (!loader || !lap_dpdk_is_exported() ||
        !debugger_offset("_thread_db_rtld_global__dl_stack_used", &used) ||
        !debugger_offset("_thread_db_rtld_global__dl_stack_user", &user) ||
        !debugger_offset("_thread_db_pthread_list", &node) ||
        !debugger_offset("_thread_db_pthread_tid", &tid))
        return (struct lap_dpdk_threads){0};
    return (struct lap_dpdk_threads){
        .lists = {*loader + used, *loader + user},
        .to_tid = tid - node,
        .to_pointer = (int64_t)((uintptr_t)&RTE_PER_LCORE(trace_mem) - pthread_self() - node),
    };
}

static struct lap_instant dpdk_instant(void)
{
    return (struct lap_instant){rte_get_tsc_cycles(), lap_clock_ns(CLOCK_MONOTONIC)};
}

/* rte_get_tsc_hz() is rounded to 10 MHz, which would move events by seconds an hour. */
static void measure_counter(struct lap_dpdk_annex *annex)
{
    struct lap_instant before = dpdk_instant();

    nanosleep(&(struct timespec){.tv_nsec = 20 * LAP_NS_PER_MS}, NULL);
    annex->instant = dpdk_instant();
    annex->ns_per_tick = ((unsigned __int128)(annex->instant.clock_ns - before.clock_ns) << 32) /
                         LAP_MAX(annex->instant.counter - before.counter, 1);
}

static bool shares_counter(const struct lap_arena *arena)
{
    uint64_t before = lap_counter_(), theirs = rte_get_tsc_cycles(), after = lap_counter_();
    uint64_t slack = 1 << 20; /* None of these reads waits for the one before. */

    return arena->identity.ns_per_tick != LAP_COUNTER_IS_CLOCK &&
           theirs - before + slack <= after - before + 2 * slack;
}

static int read_metadata(struct lap_dpdk_annex *annex, uint32_t *classes)
{
    LAP_AUTO_FREE char *text = NULL;
    size_t size;
    FILE *stream = open_memstream(&text, &size);

    if (!stream)
        return -ENOMEM;

    int status = lap_dpdk.rte_trace_metadata_dump(stream);
    if (fclose(stream) != 0)
        return -ENOMEM;
    if (status != 0)
        return -EAGAIN;

    struct lap_dpdk_census census = lap_dpdk_metadata_read((struct lap_text){text, size}, annex);
    if (census.left_out)
        lap_say("%u of DPDK's tracepoints cannot be decoded, such as %.*s; leave those disabled",
                census.left_out, LAP_TEXT_ARGS(census.first_fault));
    if (census.first_with_extras.size)
        lap_say("DPDK's own tracepoints, such as %.*s, get no extras: DPDK writes them itself",
                LAP_TEXT_ARGS(census.first_with_extras));
    *classes = census.classes;
    return 0;
}

static int describe(struct lap_dpdk_annex *annex)
{
    struct search search = {annex};

    if (!lap_dpdk_layout_is_known())
        return -ENOTSUP;
    memset(annex, 0, sizeof(*annex));

    int status = read_metadata(annex, &search.class_count);
    if (status != 0)
        return status;
    dl_iterate_phdr(search_module, &search);
    if (!search.found)
        return -ENOTSUP;
    annex->registry = (uintptr_t)search.found;
    annex->threads = describe_threads();
    if (!shares_counter(lap_arena_()))
        measure_counter(annex);
    /* Release: a dump that sees this, at any moment, must see the rest. */
    atomic_store_explicit(&annex->check, lap_dpdk_annex_check(annex), memory_order_release);
    return 0;
}

static void explain(int status)
{
    if (status == -ENOTSUP &&
        (!lap_dpdk.rte_version || (lap_dpdk_release_is_known() && !lap_dpdk_layout_is_known())))
        lap_say("DPDK's own trace is not recorded: the linker has left its functions out");
    else if (status == -ENOTSUP)
        lap_say("the layout of the trace buffers of %s is not known (that of %s is): packets are "
                "recorded, but not DPDK's own trace",
                lap_dpdk.rte_version(), LAP_DPDK_KNOWN_RELEASES);
    else if (status == -EAGAIN)
        lap_say("DPDK's own trace is not recorded: rte_eal_init() has not set it up");
    else if (status != 0)
        lap_say("DPDK's own trace is not recorded: %s", lap_strerror(-status));
}

int lap_dpdk_start(void)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static int last_status;
    int status = lap_start(NULL);

    if (status != 0)
        return status;
    pthread_mutex_lock(&lock);

    struct lap_dpdk_annex *annex = lap_annex_();
    if (!annex)
        status = -ENOMEM;
    else if (!annex->check)
        status = last_status == -ENOTSUP ? last_status : describe(annex);
    if (status != last_status)
        explain(status);
    last_status = status;
    pthread_mutex_unlock(&lock);
    return status;
}
