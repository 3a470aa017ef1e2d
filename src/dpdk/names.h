/*
 * What lastlap needs of DPDK, by name. If DPDK is linked into a program, `lastlap run` looks these
 * up in its symbol table, hooks the wrapped functions, and passes on the addresses of the rest.
 */
#ifndef LAP_DPDK_NAMES_H
#define LAP_DPDK_NAMES_H

/* Without these no packet is recorded. */
#define LAP_DPDK_ESSENTIAL(X)                                                                      \
    X(rte_version)                                                                                 \
    X(rte_eth_dev_is_valid_port)                                                                   \
    X(rte_eth_add_rx_callback)                                                                     \
    X(rte_eth_add_tx_callback)

#define LAP_DPDK_USED(X)                                                                           \
    LAP_DPDK_ESSENTIAL(X)                                                                          \
    X(rte_eth_remove_rx_callback)                                                                  \
    X(rte_eth_remove_tx_callback)                                                                  \
    X(rte_eth_fp_ops)                                                                              \
    X(rte_event_fp_ops)                                                                            \
    X(rte_event_dev_count)                                                                         \
    X(rte_eal_process_type)                                                                        \
    X(rte_free)                                                                                    \
    X(__rte_pktmbuf_read)                                                                          \
    X(rte_trace_is_enabled)                                                                        \
    X(rte_trace_metadata_dump)                                                                     \
    X(rte_trace_mode_get)                                                                          \
    X(rte_trace_pattern)

#define LAP_DPDK_WRAPPED(X)                                                                        \
    X(rte_eal_init)                                                                                \
    X(rte_eal_cleanup)                                                                             \
    X(rte_exit)                                                                                    \
    X(__rte_panic)                                                                                 \
    X(rte_trace_save)                                                                              \
    X(rte_eth_rx_queue_setup)                                                                      \
    X(rte_eth_dev_start)                                                                           \
    X(rte_eth_dev_stop)                                                                            \
    X(rte_event_dev_start)

#define LAP_DPDK_NAME(name) #name,

/* A wrapped function's handler is this and its name. */
#define LAP_DPDK_HANDLER "lap_dpdk_hook_"

/* Its data is a u64 for each of LAP_DPDK_USED: the address in the file, or 0. */
#define LAP_DPDK_ADDRESSES_HANDLER "lap_dpdk_addresses"

/* Returns what is wrong with the filter or the sampling among the options, or NULL. */
typedef const char *lap_dpdk_options_checker(const char *options);

#endif
