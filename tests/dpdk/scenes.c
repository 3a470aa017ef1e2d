/*
 * scenes EAL-OPTIONS -- SCENE: a DPDK program that knows nothing of lastlap. Most scenes end in a
 * crash. It is built with a shared DPDK, and with a static one.
 */
#include <rte_eal.h>
#include <rte_ethdev.h>
#include <rte_eventdev.h>
#include <rte_malloc.h>
#include <rte_service.h>

#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

#define REQUIRE(condition) ((condition) ? (void)0 : rte_exit(99, "%s\n", #condition))

enum {
    BURST = 32
};

static struct rte_mempool *pool;

static void start_ports(const char *operations)
{
    uint16_t port;

    pool = rte_pktmbuf_pool_create_by_ops("packets", 4095, 32, 0, RTE_MBUF_DEFAULT_BUF_SIZE,
                                          SOCKET_ID_ANY, operations);
    REQUIRE(pool);
    RTE_ETH_FOREACH_DEV(port)
    {
        REQUIRE(rte_eth_dev_configure(port, 1, 1, &(struct rte_eth_conf){0}) == 0);
        REQUIRE(rte_eth_rx_queue_setup(port, 0, 128, SOCKET_ID_ANY, NULL, pool) == 0);
        REQUIRE(rte_eth_tx_queue_setup(port, 0, 128, SOCKET_ID_ANY, NULL) == 0);
        REQUIRE(rte_eth_dev_start(port) == 0);
    }
}

/* A broadcast frame with its number after the header. */
static struct rte_mbuf *make_packet(uint32_t number)
{
    static const uint8_t header[] = {255, 255, 255, 255, 255, 255, 2, 0, 0, 0, 0, 1, 0x88, 0xb5};
    struct rte_mbuf *mbuf = rte_pktmbuf_alloc(pool);

    REQUIRE(mbuf);

    uint8_t *frame = memset(rte_pktmbuf_append(mbuf, 60), 0, 60);
    memcpy(frame, header, sizeof header);
    memcpy(frame + 14, &(uint32_t){rte_cpu_to_be_32(number)}, 4);
    return mbuf;
}

/* With FLIP set, each burst has the next of those bytes inverted in its packets. */
static void forward(void)
{
    static const size_t offsets[] = {SIZE_MAX, 0, 15, 22, 31, 32, 59, 63, 70};
    struct rte_mbuf *packets[BURST];
    size_t turn = 0;

    for (uint16_t count; (count = rte_eth_rx_burst(0, 0, packets, BURST)) > 0; turn++) {
        size_t offset = getenv("FLIP") ? offsets[turn % RTE_DIM(offsets)] : SIZE_MAX;

        for (uint16_t i = 0; i < count; i++)
            if (offset < packets[i]->data_len)
                rte_pktmbuf_mtod(packets[i], uint8_t *)[offset] ^= 0xff;
        REQUIRE(rte_eth_tx_burst(0, 0, packets, count) == count);
    }
}

static uint16_t send_stubbornly(struct rte_mbuf **packets, uint16_t count, int tries)
{
    uint16_t sent = 0;

    while (sent < count && tries--)
        sent += rte_eth_tx_burst(0, 0, packets + sent, count - sent);
    return sent;
}

/* On net_ring, which takes 1,023 packets. */
static void overfill(void)
{
    struct rte_ring *ring = rte_ring_lookup("ETH_RXTX0_net_ring0");
    struct rte_mbuf *packets[BURST];
    void *taken[1];

    for (uint32_t number = 0; number < 1024; number += BURST) {
        for (uint32_t i = 0; i < BURST; i++)
            packets[i] = make_packet(number + i);
        send_stubbornly(packets, BURST, 20000);
    }
    /* The last gets through in the end. */
    REQUIRE(ring && rte_ring_dequeue(ring, taken) == 0);
    REQUIRE(send_stubbornly(packets + BURST - 1, 1, 1) == 1);

    /* One is dropped, and its mbuf holds the next, which is sent. */
    packets[0] = make_packet(1024);
    REQUIRE(send_stubbornly(packets, 1, 5) == 0);
    rte_pktmbuf_free(packets[0]);
    REQUIRE(make_packet(1025) == packets[0] && rte_ring_dequeue(ring, taken) == 0);
    REQUIRE(send_stubbornly(packets, 1, 1) == 1);
}

/* Reads the pcap port, and then floods the ring from net_null. */
static void flood(void)
{
    struct rte_mbuf *packets[BURST];

    forward();
    for (int i = 0; i < 2000; i++)
        rte_eth_tx_burst(1, 0, packets, rte_eth_rx_burst(1, 0, packets, BURST));
}

/* The sixth packet's mbuf is in a register that calls preserve, and no other is in any. */
static void crash_holding_a_packet(void)
{
    struct rte_mbuf *packets[BURST];

    REQUIRE(rte_eth_rx_burst(0, 0, packets, BURST) > 5);
#ifdef __x86_64__
    __asm__ volatile("mov %0, %%r12\n"
                     ".irp r, ax, bx, cx, dx, si, di, bp, 8, 9, 10, 11, 13, 14, 15\n"
                     "xor %%r\\r, %%r\\r\n"
                     ".endr\n"
                     "movb $1, (%%rax)" ::"r"(packets[5]));
#endif
}

static struct rte_event take_event(uint8_t port, uint32_t scheduler)
{
    struct rte_event events[2];

    /* Both the functions for one event and those for several. */
    while (!rte_event_dequeue_burst(0, port, events, 1 + port, 0))
        rte_service_run_iter_on_app_lcore(scheduler, 1);
    return events[0];
}

static int work(void *scheduler)
{
    struct rte_event event = take_event(1, *(uint32_t *)scheduler);

    event.op = RTE_EVENT_OP_FORWARD;
    event.queue_id = 0;
    REQUIRE(rte_event_enqueue_burst(0, 1, &event, 1) == 1);
    return 0;
}

/* One packet goes from the main lcore to a worker, and back. */
static void pipeline(void)
{
    const struct rte_event_dev_config config = {.nb_event_queues = 2,
                                                .nb_event_ports = 2,
                                                .nb_events_limit = 1024,
                                                .nb_event_queue_flows = 64,
                                                .nb_event_port_dequeue_depth = 32,
                                                .nb_event_port_enqueue_depth = 32};
    struct rte_event event = {.queue_id = 1, .flow_id = 7, .sched_type = RTE_SCHED_TYPE_ATOMIC};
    uint32_t scheduler;

    REQUIRE(rte_event_dev_configure(0, &config) == 0);
    for (uint8_t i = 0; i < 2; i++)
        REQUIRE(rte_event_queue_setup(0, i, NULL) == 0 && rte_event_port_setup(0, i, NULL) == 0 &&
                rte_event_port_link(0, i, &i, NULL, 1) == 1);
    REQUIRE(rte_event_dev_service_id_get(0, &scheduler) == 0);
    rte_service_runstate_set(scheduler, 1);
    rte_service_set_runstate_mapped_check(scheduler, 0);
    REQUIRE(rte_event_dev_start(0) == 0 && rte_eth_rx_burst(0, 0, &event.mbuf, 1) == 1);
    REQUIRE(rte_event_enqueue_new_burst(0, 0, &event, 1) == 1);
    rte_eal_remote_launch(work, &scheduler, 1);
    rte_eal_mp_wait_lcore();
    event = take_event(0, scheduler);
    REQUIRE(rte_eth_tx_burst(0, 0, &event.mbuf, 1) == 1);
}

/* Receives two packets, leaves them in a ring for secondaries, and waits to be ended. */
static void primary(void)
{
    struct rte_ring *ring = rte_ring_create("handover", 16, SOCKET_ID_ANY, 0);
    struct rte_mbuf *packets[2];

    REQUIRE(ring && rte_eth_rx_burst(0, 0, packets, 2) == 2);
    REQUIRE(rte_ring_enqueue_bulk(ring, (void **)packets, 2, NULL) == 2);
    printf("%p\n", (void *)packets[1]);
    fflush(stdout);
    for (;;)
        pause();
}

static void secondary(void)
{
    struct rte_ring *ring = rte_ring_lookup("handover");
    struct rte_mbuf *mbuf;

    REQUIRE(rte_malloc(NULL, 16 << 20, 0));
    REQUIRE(ring && rte_ring_dequeue(ring, (void **)&mbuf) == 0);
    REQUIRE(rte_eth_tx_burst(0, 0, &mbuf, 1) == 1);
    puts("sent");
    fflush(stdout);
}

/* Port 0 is wired to port 1. */
static void send_over_the_wire(void)
{
    struct rte_mbuf *packets[BURST];
    struct rte_eth_link link;

    REQUIRE(rte_eth_link_get(0, &link) == 0 && rte_eth_link_get(1, &link) == 0);
    for (uint32_t number = 0; number < 300; number++) {
        uint16_t count;

        packets[0] = make_packet(number);
        REQUIRE(send_stubbornly(packets, 1, INT_MAX) == 1);
        while (!(count = rte_eth_rx_burst(1, 0, packets, BURST)))
            usleep(100);
        rte_pktmbuf_free_bulk(packets, count);
    }
}

static void fail(void)
{
    forward();
    rte_exit(3, "out of sessions: %d%% used\n", 100);
}

static void succeed(void)
{
    rte_exit(0, "usage\n");
}

static void panic(void)
{
    forward();
    rte_panic("session %d has no class\n", 777);
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*play)(void);
    } scenes[] = {
        {"forward", forward},     {"overfill", overfill},
        {"flood", flood},         {"hold", crash_holding_a_packet},
        {"pipeline", pipeline},   {"primary", primary},
        {"secondary", secondary}, {"wire", send_over_the_wire},
        {"fail", fail},           {"succeed", succeed},
        {"panic", panic},
    };
    const char *scene = argv[argc - 1];

    REQUIRE(rte_eal_init(argc, argv) >= 0);
    if (rte_eal_process_type() == RTE_PROC_PRIMARY)
        start_ports(getenv("POOL") ? getenv("POOL") : "ring_mp_mc");
    for (size_t i = 0; i < RTE_DIM(scenes); i++)
        if (strcmp(scene, scenes[i].name) == 0)
            scenes[i].play();
    return raise(SIGSEGV);
}
