/* Putting callbacks on a port's queues, and taking them off again. */
#include "base/macros.h"
#include "dpdk/burst.h"
#include "dpdk/chain.h"
#include "dpdk/functions.h"
#include "dpdk/retention.h"
#include "dpdk/transmit.h"
#include "os/line.h"

#include <rte_errno.h>

#include <pthread.h>
#include <stdlib.h>
#include <sys/queue.h>

/* See lap_dpdk_is_exported(). */
#pragma weak per_lcore__rte_errno

struct queue {
    struct lap_burst_source source;
    struct lap_retention *retention;
    const struct rte_eth_rxtx_callback *callback;
    bool chosen; /* The program gave its options. */
    LIST_ENTRY(queue) link;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static LIST_HEAD(, queue) queues;

static uint16_t after_rx(__rte_unused uint16_t port, __rte_unused uint16_t number,
                         struct rte_mbuf **packets, uint16_t count, __rte_unused uint16_t room,
                         void *argument)
{
    struct queue *queue = argument;

    if (count)
        lap_burst_record(&queue->source, packets, count, NULL);
    if (queue->retention)
        lap_retention_hold(queue->retention, packets, count);
    return count;
}

static uint16_t before_tx(__rte_unused uint16_t port, __rte_unused uint16_t number,
                          struct rte_mbuf **packets, uint16_t count, void *argument)
{
    struct queue *queue = argument;

    lap_transmit_expect(&queue->source, packets, count);
    return count;
}

static struct queue *find_queue(uint16_t port, enum lap_direction direction, uint16_t number)
{
    struct queue *queue;

    LIST_FOREACH(queue, &queues, link)
    if (queue->source.port == port && queue->source.direction == direction &&
        queue->source.queue == number)
        break;
    return queue;
}

/* Returns -EINVAL past the port's last queue; hairpin queues, which no packet leaves, come last. */
static int add_queue(struct lap_burst_source source, struct queue **out)
{
    struct queue *queue = calloc(1, sizeof(*queue));

    if (!queue)
        return -ENOMEM;
    queue->source = source;
    queue->callback =
        source.direction == LAP_RX
            ? lap_dpdk.rte_eth_add_rx_callback(source.port, source.queue, after_rx, queue)
            : lap_dpdk.rte_eth_add_tx_callback(source.port, source.queue, before_tx, queue);
    if (!queue->callback) {
        free(queue);
        return lap_dpdk_is_exported() ? -rte_errno : -EINVAL;
    }
    LIST_INSERT_HEAD(&queues, queue, link);
    *out = queue;
    return 0;
}

static void remove_queue(struct queue *queue)
{
    const struct lap_burst_source *source = &queue->source;
    int status =
        source->direction == LAP_RX
            ? lap_dpdk.rte_eth_remove_rx_callback(source->port, source->queue, queue->callback)
            : lap_dpdk.rte_eth_remove_tx_callback(source->port, source->queue, queue->callback);

    lap_retention_close(queue->retention);
    queue->retention = NULL;
    /* DPDK keeps the callback of a queue that is gone, and calls it if the queue comes back. */
    if (status != 0)
        return;
    LIST_REMOVE(queue, link);
    lap_dpdk.rte_free((void *)queue->callback);
    free(queue);
}

static uint32_t head_flags_of(const struct lap_dpdk_options *options)
{
    if (options->flags & LAP_DPDK_REFERENCE_ONLY)
        return 0;
    return options->head == 0 || options->head == 64 ? LAP_KEEP_HEAD
                                                     : LAP_KEEP_HEAD_OF(options->head);
}

/*
 * Returns how many queues there are, or -errno. It tries each number in turn, because the struct
 * that would tell has another size in each release of DPDK.
 */
static int cover_queues(uint16_t port, enum lap_direction direction,
                        const struct lap_packet_filter *filter,
                        const struct lap_dpdk_options *options)
{
    for (uint16_t number = 0;; number++) {
        struct lap_burst_source source = {direction, port,
                                          number,    head_flags_of(options),
                                          filter,    LAP_MAX(options->sample, filter != NULL)};
        struct queue *queue = find_queue(port, direction, number);
        int status = queue ? 0 : add_queue(source, &queue);

        if (!queue)
            return status == -EINVAL ? number : status;
        queue->source = source;
        queue->chosen = !(options->flags & LAP_DPDK_UNLESS_CHOSEN_);
        lap_retention_close(queue->retention);
        queue->retention = NULL;
    }
}

static int start_retention(uint16_t port, const struct lap_dpdk_options *options)
{
    for (uint16_t number = 0; number < lap_retention_queues(port); number++) {
        struct queue *queue = find_queue(port, LAP_RX, number);

        if (queue && !(queue->retention = lap_retention_open(port, number, options)))
            return -ENOMEM;
    }
    return 0;
}

static bool has_chosen_options(uint16_t port)
{
    const struct queue *queue;

    LIST_FOREACH(queue, &queues, link)
    if (queue->source.port == port && queue->chosen)
        return true;
    return false;
}

static int record_port(uint16_t port, const struct lap_dpdk_options *options)
{
    char fault[LAP_FILTER_FAULT_SIZE];
    const struct lap_packet_filter *filter = NULL;

    if (options->filter && !(filter = lap_packet_filter_get(lap_text_of(options->filter), fault))) {
        lap_say("port %u: bad filter '%s': %s", port, options->filter, fault);
        return -EINVAL;
    }
    lap_retention_yield_to(port);
    if ((options->flags & LAP_DPDK_UNLESS_CHOSEN_) && has_chosen_options(port))
        return 0;

    int status = options->retain ? lap_retention_check(port, options) : 0;
    if (status != 0)
        return status;

    lap_transmit_prepare(port);

    int rx = cover_queues(port, LAP_RX, filter, options);
    int tx = rx < 0 ? rx : cover_queues(port, LAP_TX, filter, options);

    if (rx == 0 && tx == 0) {
        lap_say("port %u cannot be recorded: it has no queues; configure it first", port);
        return -EINVAL;
    }
    status = tx < 0 ? tx : options->retain ? start_retention(port, options) : 0;
    if (status != 0)
        lap_say("port %u cannot be recorded: %s", port,
                status == -ENOTSUP ? "this DPDK was built without rx and tx callbacks"
                                   : lap_strerror(-status));
    return status;
}

/* Returns what is wrong with them, or NULL. */
static const char *read_options(const struct lap_dpdk_options *given, struct lap_dpdk_options *out)
{
    *out = (struct lap_dpdk_options){0};
    if (!given)
        return NULL;
    /* The first release's ended before the filter. */
    if (given->size < offsetof(struct lap_dpdk_options, filter))
        return "their size is not sizeof(struct lap_dpdk_options)";
    memcpy(out, given, LAP_MIN(given->size, sizeof *out));
    if (out->flags & ~(uint32_t)(LAP_DPDK_REFERENCE_ONLY | LAP_DPDK_UNLESS_CHOSEN_))
        return "they have an unknown flag";
    if (out->head > LAP_CHAIN_MAX_HEAD)
        return "a head is at most 4080 bytes";
    if (out->head && (out->flags & LAP_DPDK_REFERENCE_ONLY))
        return "they ask for a head and for references only";
    return NULL;
}

int lap_dpdk_record_port(uint16_t port, const struct lap_dpdk_options *given)
{
    struct lap_dpdk_options options;
    const char *fault = read_options(given, &options);

    if (fault) {
        lap_say("port %u: bad options: %s", port, fault);
        return -EINVAL;
    }
    if (!lap_dpdk.rte_eth_dev_is_valid_port || !lap_dpdk.rte_eth_dev_is_valid_port(port)) {
        lap_say("port %u cannot be recorded: there is no such port", port);
        return -ENODEV;
    }

    if (!lap_dpdk.rte_eth_add_rx_callback || !lap_dpdk.rte_eth_add_tx_callback) {
        lap_say("port %u cannot be recorded: the linker has left DPDK's callbacks out", port);
        return -ENOTSUP;
    }

    int status = lap_start(NULL);
    if (status != 0)
        return status;
    lap_dpdk_start();
    pthread_mutex_lock(&lock);
    status = record_port(port, &options);
    pthread_mutex_unlock(&lock);
    return status;
}

int lap_dpdk_release_port(uint16_t port)
{
    int status = -ENOENT;

    pthread_mutex_lock(&lock);
    for (struct queue *queue = LIST_FIRST(&queues), *next; queue; queue = next) {
        next = LIST_NEXT(queue, link);
        if (queue->source.port == port) {
            remove_queue(queue);
            status = 0;
        }
    }
    lap_transmit_release(port);
    pthread_mutex_unlock(&lock);
    return status;
}
