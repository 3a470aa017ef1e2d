/*
 * What `lastlap run --dpdk` preloads. It needs the C library alone and does nothing until its
 * process calls rte_eal_init(), so shells and other programs on the way are left as they are. Then
 * it loads the adapter, and has it record each port as that is started.
 */
#include "base/macros.h"
#include "dpdk/functions.h"
#include "dpdk/options.h"
#include "dpdk/wrap.h"
#include "os/line.h"

#include <limits.h>
#include <stdlib.h>

/* Nothing of DPDK or of the adapter may be named directly: this is loaded where they are not. */
#define FIND(handle, function) ((__typeof__(function) *)dlsym(handle, #function))
#define DPDK(function) ((__typeof__(function) *)find_in_dpdk(#function))
#define REAL(function) ((__typeof__(function) *)require(#function, (void *)LAP_DPDK_REAL(function)))

LAP_DPDK_WRAP(rte_eal_init);
LAP_DPDK_WRAP(rte_eal_cleanup);
LAP_DPDK_WRAP(rte_trace_save);
LAP_DPDK_WRAP(rte_eth_rx_queue_setup);
LAP_DPDK_WRAP(rte_eth_dev_start);
LAP_DPDK_WRAP(rte_eth_dev_stop);
LAP_DPDK_WRAP(rte_event_dev_start);

/* What poll loops reach. These would push all else out of DPDK's buffers, and slow the loops. */
static const char *const polled_tracepoints[] = {
    "lib.eal.service.run.[be]*",
    "lib.ethdev.[rt]x.burst*",
    "lib.ethdev.call_*",
    "lib.ethdev.count_*",
    "lib.ethdev.find_next*",
    "lib.ethdev.get_monitor_addr",
    "lib.ethdev.is_*",
    "lib.ethdev.iterator_*",
    "lib.ethdev.link_get_nowait",
    "lib.ethdev.read_clock",
    "lib.ethdev.socket_id",
    "lib.ethdev.tx_buffer_*_callback",
    "lib.ethdev.tx_done_cleanup",
    "lib.ethdev.tx_queue_count",
    "lib.eventdev.[de][en]q.burst",
    "lib.eventdev.maintain",
    "lib.eventdev.*.enq",
    "lib.mempool.default.cache",
    "lib.mempool.generic.*",
    "lib.mempool.[gp][eu]t.*",
    "lib.mempool.ops.[de][en]q*",
};

static const char *const used_names[] = {LAP_DPDK_USED(LAP_DPDK_NAME)};
static void *linked_in[LAP_COUNT(used_names)];

static void *adapter;
static struct lap_dpdk_settings settings;
static bool trace_is_ours, is_cleaning_up;

static struct {
    struct rte_mempool *pool;
    bool several_pools, started;
} ports[1024];

/* A driver may start and stop other ports from within, as bonding does. Those are its business. */
static __thread unsigned depth;

static bool take_addresses(struct lap_hook *hook)
{
    const uint64_t *addresses = hook->data;

    for (size_t i = 0; i < LAP_MIN(hook->data_size / sizeof *addresses, LAP_COUNT(linked_in)); i++)
        linked_in[i] = addresses[i] ? (void *)(hook->bias + addresses[i]) : NULL;
    return true;
}

LAP_API const struct lap_hook_handler lap_dpdk_addresses = {.attach = take_addresses};

static void *find_in_dpdk(const char *name)
{
    for (size_t i = 0; i < LAP_COUNT(used_names); i++)
        if (linked_in[i] && strcmp(used_names[i], name) == 0)
            return linked_in[i];
    return dlsym(RTLD_DEFAULT, name);
}

static void *require(const char *name, void *function)
{
    if (!function) {
        lap_say("the program calls %s(), but no DPDK library has it", name);
        _Exit(127);
    }
    return function;
}

/* The program's own copy if it has one, since two would record each packet twice. */
static void *load_adapter(void)
{
    void *library = dlopen(NULL, RTLD_LAZY);
    char path[PATH_MAX] = LAP_ADAPTER_NAME;
    Dl_info self;

    if (FIND(library, lap_dpdk_start))
        return library;

    const char *slash = dladdr(&adapter, &self) ? strrchr(self.dli_fname, '/') : NULL;
    if (slash)
        LAP_FORMAT(path, "%.*s/" LAP_ADAPTER_NAME, (int)(slash - self.dli_fname), self.dli_fname);
    library = dlopen(path, RTLD_LAZY | RTLD_GLOBAL);
    if (!library)
        lap_say("DPDK is not recorded: %s", dlerror());
    return library;
}

/* The value of one of the EAL's options, or NULL. */
static const char *option_in(int count, char **arguments, const char *name)
{
    const char *value = NULL;
    size_t size = strlen(name);

    for (int i = 1; i < count && strcmp(arguments[i], "--") != 0; i++) {
        if (strncmp(arguments[i], name, size) == 0 && arguments[i][size] == '=')
            value = arguments[i] + size + 1;
        else if (strcmp(arguments[i], name) == 0 && i + 1 < count)
            value = arguments[i + 1];
    }
    return value;
}

/* getopt also takes the start of an option's name, such as --proc. */
static bool is_surely_primary(int count, char **arguments)
{
    const char *type = option_in(count, arguments, "--proc-type");

    for (int i = 1; !type && i < count && strcmp(arguments[i], "--") != 0; i++)
        if (strncmp(arguments[i], "--pr", strlen("--pr")) == 0)
            return false;
    return !type || strcasecmp(type, "primary") == 0;
}

/* Whether the program has enabled tracepoints, or is about to. */
static bool wants_trace(int count, char **arguments)
{
    return option_in(count, arguments, "--trace") ||
           (DPDK(rte_trace_is_enabled) && DPDK(rte_trace_is_enabled)());
}

/* Returns false if the user's glob matches nothing. */
static bool enable_tracepoints(void)
{
    __typeof__(rte_trace_pattern) *set = DPDK(rte_trace_pattern);
    char pattern[256];

    if (lap_text_is_keyword(settings.trace_globs, "none"))
        return true;
    if (settings.trace_globs.size) {
        LAP_FORMAT(pattern, "%.*s", LAP_TEXT_ARGS(settings.trace_globs));
        return set && set(pattern, true) > 0;
    }
    if (trace_is_ours && set && set("*", true) > 0)
        for (size_t i = 0; i < LAP_COUNT(polled_tracepoints); i++)
            set(polled_tracepoints[i], false);
    return true;
}

static void record_port(uint16_t port, uint32_t retain)
{
    struct lap_dpdk_options chosen = settings.options;

    chosen.retain = retain;
    chosen.pool = ports[port].several_pools ? NULL : ports[port].pool;
    /* Without retention it is still worth having. */
    if (FIND(adapter, lap_dpdk_record_port)(port, &chosen) != 0 && chosen.retain) {
        chosen.retain = 0;
        FIND(adapter, lap_dpdk_record_port)(port, &chosen);
    }
}

static void record_eventdev(uint8_t device)
{
    if (FIND(adapter, lap_dpdk_record_eventdev))
        FIND(adapter, lap_dpdk_record_eventdev)(device);
}

/*
 * A secondary process starts no device: it finds them running. DPDK keeps callbacks and the
 * drivers' functions for each process apart, so ours are never called in another.
 */
static void record_running_devices(void)
{
    __typeof__(rte_eth_dev_is_valid_port) *exists = DPDK(rte_eth_dev_is_valid_port);

    for (uint16_t port = 0; exists && port < (uint16_t)LAP_COUNT(ports); port++)
        if (exists(port))
            record_port(port, settings.options.retain);
    for (uint8_t device = 0; DPDK(rte_event_dev_count) && device < DPDK(rte_event_dev_count)();
         device++)
        record_eventdev(device);
}

/*
 * A thread allocates its trace buffer at its first event. The primary's IPC thread must not do that
 * while answering a secondary, which holds the heap's lock until it has the answer.
 *
 * Threads that start while any tracepoint is on get their buffers at once, so one is enabled before
 * rte_eal_init(). It must be one that is not reached before buffers have a size. That would crash a
 * secondary, whose threads start before it has mapped the heap. So in a process that may be one,
 * the tracepoints that the IPC thread reaches stay off instead.
 */
static void enable_first_tracepoint(void)
{
    DPDK(rte_trace_pattern)("lib.eal.generic.void", true);
}

static void spare_ipc_thread(void)
{
    DPDK(rte_trace_pattern)("lib.eal.alarm.*", false);
    DPDK(rte_trace_pattern)("lib.eal.intr.*register", false);
}

static int wrap_rte_eal_init(int argc, char **argv)
{
    __typeof__(rte_eal_init) *real = REAL(rte_eal_init);

    if (adapter || !(adapter = load_adapter()))
        return real(argc, argv);
    lap_dpdk_settings_read(secure_getenv("LASTLAP_DPDK"), &settings);

    /* An adapter of the first release, which the program may have, needs nothing bound. */
    bool is_readable =
        !FIND(adapter, lap_dpdk_bind_) || FIND(adapter, lap_dpdk_bind_)(find_in_dpdk);
    trace_is_ours |= is_readable && DPDK(rte_trace_pattern) && !wants_trace(argc, argv) &&
                     !lap_text_is_keyword(settings.trace_globs, "none");

    bool is_primary = is_surely_primary(argc, argv);
    if (trace_is_ours && is_primary)
        enable_first_tracepoint();

    int result = real(argc, argv);
    if (result < 0) {
        adapter = NULL;
        return result;
    }
    if (FIND(adapter, lap_dpdk_start)() == 0 && !enable_tracepoints())
        lap_say("LASTLAP_DPDK: no tracepoint of DPDK matches '%.*s'",
                LAP_TEXT_ARGS(settings.trace_globs));
    if (trace_is_ours && !is_primary)
        spare_ipc_thread();
    if (DPDK(rte_eal_process_type) && DPDK(rte_eal_process_type)() == RTE_PROC_SECONDARY)
        record_running_devices();
    return result;
}

static int wrap_rte_eal_cleanup(void)
{
    is_cleaning_up = true;
    return REAL(rte_eal_cleanup)();
}

/* rte_eal_cleanup() saves the trace under $HOME, which is for those who asked DPDK for one. */
static int wrap_rte_trace_save(void)
{
    return trace_is_ours && is_cleaning_up ? 0 : REAL(rte_trace_save)();
}

static int wrap_rte_event_dev_start(uint8_t dev_id)
{
    int result = REAL(rte_event_dev_start)(dev_id);

    if (adapter && result == 0)
        record_eventdev(dev_id);
    return result;
}

static int wrap_rte_eth_rx_queue_setup(uint16_t port_id, uint16_t rx_queue_id, uint16_t nb_rx_desc,
                                       unsigned int socket_id, const struct rte_eth_rxconf *rx_conf,
                                       struct rte_mempool *mb_pool)
{
    if (port_id < LAP_COUNT(ports)) {
        /* Queue 0 begins a new configuration. */
        ports[port_id].several_pools =
            rx_queue_id > 0 && (ports[port_id].several_pools || ports[port_id].pool != mb_pool);
        ports[port_id].pool = mb_pool;
    }
    return REAL(rte_eth_rx_queue_setup)(port_id, rx_queue_id, nb_rx_desc, socket_id, rx_conf,
                                        mb_pool);
}

static bool is_ours(uint16_t port)
{
    return adapter && depth == 0 && port < LAP_COUNT(ports);
}

/* Before the start, when nothing can be polling. Starting a port that runs changes nothing. */
static int wrap_rte_eth_dev_start(uint16_t port_id)
{
    if (is_ours(port_id) && !ports[port_id].started)
        record_port(port_id, settings.options.retain);
    depth++;

    int result = REAL(rte_eth_dev_start)(port_id);
    depth--;
    if (is_ours(port_id))
        ports[port_id].started = result == 0;
    return result;
}

/*
 * A stopped port's pool may be freed, so held packets must go back. The callbacks stay, since
 * some programs stop a port that is still being polled.
 */
static int wrap_rte_eth_dev_stop(uint16_t port_id)
{
    depth++;

    int result = REAL(rte_eth_dev_stop)(port_id);
    depth--;
    if (is_ours(port_id) && result == 0) {
        if (settings.options.retain && ports[port_id].started)
            record_port(port_id, 0);
        ports[port_id].started = false;
    }
    return result;
}
