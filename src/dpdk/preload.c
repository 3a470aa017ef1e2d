/*
 * What `lastlap run --dpdk` preloads. It needs the C library alone and does nothing until its
 * process calls rte_eal_init(), so shells and other programs on the way are left as they are. Then
 * it loads the adapter, and has it record each port as that is started.
 */
#include "base/macros.h"
#include "base/parse.h"
#include "os/line.h"

#include <lastlap/dpdk.h>

#include <rte_ethdev.h>
#include <rte_trace.h>

#include <dlfcn.h>
#include <limits.h>
#include <stdlib.h>

/* Nothing of DPDK or of the adapter may be named directly: this is loaded where they are not. */
#define FIND(handle, function) ((__typeof__(function) *)dlsym(handle, #function))
#define REAL(function) ((__typeof__(function) *)find_real(#function, __builtin_return_address(0)))

static void *adapter;
static struct lap_dpdk_options options = {sizeof(options), LAP_DPDK_UNLESS_CHOSEN_};
static struct lap_text trace_globs; /* Empty: all, unless the program has enabled some. */
static bool trace_is_ours;

static struct {
    struct rte_mempool *pool;
    bool several_pools, started;
} ports[1024];

/* A driver may start and stop other ports from within, as bonding does. Those are its business. */
static __thread unsigned depth;

static void *find_real(const char *name, void *caller)
{
    void *function = dlsym(RTLD_NEXT, name);
    Dl_info place;

    /* DPDK may have come with a plugin, out of the sight of this library and of the adapter. */
    if (!function && dladdr(caller, &place) &&
        dlopen(place.dli_fname, RTLD_LAZY | RTLD_NOLOAD | RTLD_GLOBAL))
        function = dlsym(RTLD_NEXT, name);
    if (!function) {
        lap_say("the program calls %s(), but no DPDK library has it", name);
        _Exit(127);
    }
    return function;
}

/* Returns what is wrong with it, or NULL. */
static const char *apply_option(struct lap_text value)
{
    struct lap_text name = lap_text_split(&value, "=");
    uint64_t number = 0;

    value = lap_text_trim(value);
    if (lap_text_is_keyword(name, "reference-only") && !value.size) {
        options.flags |= LAP_DPDK_REFERENCE_ONLY;
        options.head = 0;
    } else if (lap_text_is_keyword(name, "head")) {
        if (!lap_parse_size(value, &number) || number > 4080)
            return "a head is 0 to 4080 bytes";
        options.flags = LAP_DPDK_UNLESS_CHOSEN_ | (number ? 0 : LAP_DPDK_REFERENCE_ONLY);
        options.head = (uint32_t)number;
    } else if (lap_text_is_keyword(name, "retain")) {
        if (!lap_parse_size(value, &number) || number > UINT32_MAX)
            return "it takes a number of packets";
        options.retain = (uint32_t)number;
    } else if (lap_text_is_keyword(name, "trace") && value.size) {
        trace_globs = value;
    } else {
        return "the options are head=BYTES, reference-only, retain=PACKETS and trace=GLOB|none";
    }
    return NULL;
}

static void read_options(void)
{
    for (struct lap_text rest = lap_text_of(secure_getenv("LASTLAP_DPDK")); rest.size;) {
        struct lap_text option = lap_text_split(&rest, ",;");
        const char *fault = option.size ? apply_option(option) : NULL;

        if (fault)
            lap_say("LASTLAP_DPDK: '%.*s' is ignored: %s", LAP_TEXT_ARGS(option), fault);
    }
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

static void enable_tracepoints(void)
{
    bool was_enabled = FIND(RTLD_DEFAULT, rte_trace_is_enabled)();
    char pattern[256] = "*";

    if (trace_globs.size ? lap_text_is_keyword(trace_globs, "none") : was_enabled)
        return;
    if (trace_globs.size)
        LAP_FORMAT(pattern, "%.*s", LAP_TEXT_ARGS(trace_globs));
    trace_is_ours = !was_enabled;
    if (FIND(RTLD_DEFAULT, rte_trace_pattern)(pattern, true) <= 0)
        lap_say("LASTLAP_DPDK: no tracepoint of DPDK matches '%s'", pattern);
}

static void record_port(uint16_t port, uint32_t retain)
{
    struct lap_dpdk_options chosen = options;

    chosen.retain = retain;
    chosen.pool = ports[port].several_pools ? NULL : ports[port].pool;
    /* Without retention it is still worth having. */
    if (FIND(adapter, lap_dpdk_record_port)(port, &chosen) != 0 && chosen.retain) {
        chosen.retain = 0;
        FIND(adapter, lap_dpdk_record_port)(port, &chosen);
    }
}

/* A secondary process starts no port: it finds them running. */
static void record_running_ports(void)
{
    __typeof__(rte_eth_dev_is_valid_port) *exists = FIND(RTLD_DEFAULT, rte_eth_dev_is_valid_port);

    for (uint16_t port = 0; exists && port < (uint16_t)LAP_COUNT(ports); port++)
        if (exists(port))
            record_port(port, options.retain);
}

LAP_API int rte_eal_init(int argc, char **argv)
{
    int result = REAL(rte_eal_init)(argc, argv);

    if (result < 0 || adapter)
        return result;
    read_options();
    adapter = load_adapter();
    if (adapter && FIND(adapter, lap_dpdk_start)() == 0)
        enable_tracepoints();
    if (adapter && FIND(RTLD_DEFAULT, rte_eal_process_type)() == RTE_PROC_SECONDARY)
        record_running_ports();
    return result;
}

/* rte_eal_cleanup() saves the trace under $HOME, which is for those who asked DPDK for one. */
LAP_API int rte_trace_save(void)
{
    Dl_info caller, eal;

    if (trace_is_ours && dladdr(__builtin_return_address(0), &caller) &&
        dladdr(REAL(rte_trace_save), &eal) && caller.dli_fbase == eal.dli_fbase)
        return 0;
    return REAL(rte_trace_save)();
}

LAP_API int rte_eth_rx_queue_setup(uint16_t port_id, uint16_t rx_queue_id, uint16_t nb_rx_desc,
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
LAP_API int rte_eth_dev_start(uint16_t port_id)
{
    if (is_ours(port_id) && !ports[port_id].started)
        record_port(port_id, options.retain);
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
LAP_API int rte_eth_dev_stop(uint16_t port_id)
{
    depth++;

    int result = REAL(rte_eth_dev_stop)(port_id);
    depth--;
    if (is_ours(port_id) && result == 0) {
        if (options.retain && ports[port_id].started)
            record_port(port_id, 0);
        ports[port_id].started = false;
    }
    return result;
}
