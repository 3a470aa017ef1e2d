#include "dpdk/transmit.h"

#include "arena/check.h"
#include "base/macros.h"
#include "dpdk/functions.h"
#include "dpdk/version.h"

/* Each port needs a function of its own, since a driver's is not told the port. */
#define EIGHT(X, high)                                                                             \
    X(high##0) X(high##1) X(high##2) X(high##3) X(high##4) X(high##5) X(high##6) X(high##7)
#define PORTS_IN_OCTAL(X) EIGHT(X, 00) EIGHT(X, 01) EIGHT(X, 02) EIGHT(X, 03)

static struct port {
    eth_tx_burst_t *place; /* NULL if that is not known. */
    eth_tx_burst_t driver;
} ports[32];

/* The packets that a driver refused last. A program often offers just those again, at once. */
struct refusal {
    const struct lap_burst_source *source;
    uintptr_t ring_position;
    uint64_t fingerprint;
    size_t sent, left;
    struct lap_offer offer;
};

static __thread struct sender {
    struct lap_burst_source *expected; /* From the callback to the call of the driver. */
    struct refusal refusal;
} sender;

static uintptr_t ring_position(void)
{
    const uint32_t *published = lap_thread_writer_->published;

    return published ? (uintptr_t)published + *published : 0;
}

/* The same mbufs may have been freed, and filled with other packets. */
static uint64_t fingerprint_of(const struct lap_burst_source *source,
                               struct rte_mbuf *const *packets, size_t count)
{
    uint64_t sum = 0;

    for (size_t i = 0; i < count; i++) {
        const struct rte_mbuf *mbuf = packets[i];
        size_t head = lap_head_size_(1, mbuf->data_len, source->head_flags);

        sum = (sum ^ (uintptr_t)mbuf ^ (uint64_t)mbuf->pkt_len << 48) * 0x9e3779b97f4a7c15U +
              lap_crc32c(rte_pktmbuf_mtod(mbuf, const void *), head);
    }
    return sum;
}

static bool is_retry(const struct refusal *refusal, const struct lap_burst_source *source,
                     struct rte_mbuf *const *packets, size_t count)
{
    return refusal->left == count && refusal->source == source &&
           refusal->ring_position == ring_position() &&
           refusal->fingerprint == fingerprint_of(source, packets, count);
}

static void copy_offer(struct lap_offer *to, const struct lap_offer *from)
{
    to->count = from->count;
    memcpy(to->parts, from->parts, from->count * sizeof *from->parts);
}

static uint16_t transmit(const struct port *port, void *queue, struct rte_mbuf **packets,
                         uint16_t count)
{
    /* Acquire, with take_place(). */
    eth_tx_burst_t driver = __atomic_load_n(&port->driver, __ATOMIC_ACQUIRE);
    struct sender *self = &sender;

    /* Or the compiler looks the thread's variable up anew for each use. */
    __asm__("" : "+r"(self));

    struct lap_burst_source *source = self->expected;
    struct refusal *refusal = &self->refusal;
    struct lap_offer offer; /* On the stack, since a bonding driver sends on other ports. */
    size_t sent_before = 0;

    self->expected = NULL;
    if (!source || !count || &ports[source->port] != port)
        return driver(queue, packets, count);
    offer.count = 0;
    if (LAP_UNLIKELY(is_retry(refusal, source, packets, count))) {
        copy_offer(&offer, &refusal->offer);
        sent_before = refusal->sent;
    } else {
        lap_burst_record(source, packets, count, &offer);
    }

    uint16_t sent = driver(queue, packets, count);
    lap_burst_settle(&offer, sent_before + sent);
    refusal->left = count - LAP_MIN(sent, count);
    if (LAP_UNLIKELY(refusal->left)) {
        refusal->source = source;
        refusal->ring_position = ring_position();
        refusal->fingerprint = fingerprint_of(source, packets + sent, refusal->left);
        refusal->sent = sent_before + sent;
        copy_offer(&refusal->offer, &offer);
    }
    return sent;
}

#define DEFINE_TRANSMIT(number)                                                                    \
    static uint16_t transmit_##number(void *queue, struct rte_mbuf **packets, uint16_t count)      \
    {                                                                                              \
        return transmit(&ports[number], queue, packets, count);                                    \
    }
PORTS_IN_OCTAL(DEFINE_TRANSMIT)

#define LIST_TRANSMIT(number) transmit_##number,
static const eth_tx_burst_t transmitters[LAP_COUNT(ports)] = {PORTS_IN_OCTAL(LIST_TRANSMIT)};

void lap_transmit_prepare(uint16_t port)
{
    if (port < LAP_COUNT(ports) && lap_dpdk.rte_eth_fp_ops && lap_dpdk_abi_matches())
        ports[port].place = &(*lap_dpdk.rte_eth_fp_ops)[port].tx_pkt_burst;
}

/* Starting a port puts the driver's function back, so this is checked for each burst. */
static bool take_place(uint16_t number)
{
    struct port *port = &ports[number];
    eth_tx_burst_t present = __atomic_load_n(port->place, __ATOMIC_RELAXED);

    if (LAP_LIKELY(present == transmitters[number]))
        return true;
    /* Release: a thread that finds our function in the place must find the driver's here. */
    __atomic_store_n(&port->driver, present, __ATOMIC_RELEASE);
    return __atomic_compare_exchange_n(port->place, &present, transmitters[number], false,
                                       __ATOMIC_RELEASE, __ATOMIC_RELAXED) ||
           present == transmitters[number];
}

void lap_transmit_expect(struct lap_burst_source *source, struct rte_mbuf *const *packets,
                         size_t count)
{
    if (source->port < LAP_COUNT(ports) && ports[source->port].place && take_place(source->port))
        sender.expected = source;
    else if (count)
        lap_burst_record(source, packets, count, NULL);
}

void lap_transmit_release(uint16_t port)
{
    if (port < LAP_COUNT(ports) && ports[port].place && *ports[port].place == transmitters[port])
        *ports[port].place = ports[port].driver;
}
