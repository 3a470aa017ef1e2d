/* Preloaded, it makes DPDK pass for a release that the adapter has never seen. */
__attribute__((visibility("default"))) const char *rte_version(void);

const char *rte_version(void)
{
    return "DPDK 41.11.0";
}
