#include "dpdk/filter.h"

#include "os/line.h"

#include <pcap/pcap.h>

#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

#define PCAP(function) ((__typeof__(function) *)dlsym(library, #function))

struct lap_packet_filter {
    struct bpf_program program;
    __typeof__(bpf_filter) *interpret;
    struct lap_packet_filter *next;
    char expression[];
};

static struct lap_packet_filter *filters;

static bool compile(struct lap_packet_filter *filter, char fault[LAP_FILTER_FAULT_SIZE])
{
    /* Upstream's name for it, and Debian's. */
    void *library = dlopen("libpcap.so.1", RTLD_LAZY);

    if (!library && !(library = dlopen("libpcap.so.0.8", RTLD_LAZY))) {
        lap_format(fault, LAP_FILTER_FAULT_SIZE, "filters need libpcap: %s", dlerror());
        return false;
    }

    pcap_t *pcap = PCAP(pcap_open_dead)(DLT_EN10MB, UINT16_MAX);
    bool compiled = pcap && PCAP(pcap_compile)(pcap, &filter->program, filter->expression, true,
                                               PCAP_NETMASK_UNKNOWN) == 0;
    if (pcap && !compiled)
        lap_format(fault, LAP_FILTER_FAULT_SIZE, "%s", PCAP(pcap_geterr)(pcap));
    if (pcap)
        PCAP(pcap_close)(pcap);
    filter->interpret = PCAP(bpf_filter);
    return compiled;
}

const struct lap_packet_filter *lap_packet_filter_get(struct lap_text expression,
                                                      char fault[LAP_FILTER_FAULT_SIZE])
{
    struct lap_packet_filter *filter;

    for (filter = filters; filter; filter = filter->next)
        if (lap_text_is(expression, filter->expression))
            return filter;
    lap_format(fault, LAP_FILTER_FAULT_SIZE, "out of memory");
    if (!(filter = calloc(1, sizeof *filter + expression.size + 1)))
        return NULL;
    memcpy(filter->expression, expression.start, expression.size);
    if (!compile(filter, fault)) {
        free(filter);
        return NULL;
    }
    filter->next = filters;
    return filters = filter;
}

bool lap_packet_filter_passes(const struct lap_packet_filter *filter, const void *data,
                              unsigned size, unsigned length)
{
    return filter->interpret(filter->program.bf_insns, data, length, size) != 0;
}
