/* The threads, and the queues of buffers between them. */
#define _GNU_SOURCE 1
#include "flowmeter.h"

#include <inttypes.h>
#include <lastlap.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>

enum {
    WORKERS = 2,
    BUFFERS = 256,
    BURST = 32,
    FLOW_BUCKETS = 4096,
    GUARD_SIZE = 1 << 17,
};

/* Never full, because there are only so many buffers. NULL tells a worker to stop. */
struct queue {
    pthread_mutex_t lock;
    pthread_cond_t filled;
    size_t head, tail;
    struct packet *items[BUFFERS + 1];
};

struct worker {
    pthread_t thread;
    struct queue input;
    uint64_t metered;
    uint64_t flow_bytes[FLOW_BUCKETS];
};

static struct queue free_buffers;
static struct worker workers[WORKERS];

static void queue_init(struct queue *queue)
{
    pthread_mutex_init(&queue->lock, NULL);
    pthread_cond_init(&queue->filled, NULL);
}

static void queue_put(struct queue *queue, struct packet *packet)
{
    pthread_mutex_lock(&queue->lock);
    queue->items[queue->tail++ % (BUFFERS + 1)] = packet;
    pthread_mutex_unlock(&queue->lock);
    pthread_cond_signal(&queue->filled);
}

static struct packet *queue_take(struct queue *queue)
{
    pthread_mutex_lock(&queue->lock);
    while (queue->head == queue->tail)
        pthread_cond_wait(&queue->filled, &queue->lock);
    struct packet *packet = queue->items[queue->head++ % (BUFFERS + 1)];
    pthread_mutex_unlock(&queue->lock);
    return packet;
}

static void meter(struct worker *worker, const struct packet *packet)
{
    LAP_SPAN("meter");
    struct flow_key key;

    /* With a checksum, the report can tell whether these bytes are still the ones that came in. */
    LAP_TRACE("worker.packet", LAP_U64("number", packet->number),
              LAP_REF_WITH("frame", packet->data, packet->length, LAP_CHECK | LAP_ETHERNET));
    if (!decode_frame(packet, &key))
        return;

    uint32_t ports = (uint32_t)key.source_port << 16 | key.destination_port;
    uint32_t bucket = (key.source ^ key.destination ^ ports) * 0x9e3779b1U / (1U << 20);

    worker->metered++;
    worker->flow_bytes[bucket] += packet->length;
    LAP_TRACE("flow.update", LAP_U32("flow", bucket), LAP_U64("bytes", worker->flow_bytes[bucket]));
}

static void *work(void *argument)
{
    struct worker *worker = argument;
    char name[16];

    snprintf(name, sizeof name, "worker%d", (int)(worker - workers));
    pthread_setname_np(pthread_self(), name);
    for (struct packet *packet; (packet = queue_take(&worker->input));) {
        meter(worker, packet);
        queue_put(&free_buffers, packet);
    }
    return NULL;
}

/* Returns the number of packets. */
static uint64_t receive_all(receive_function *receive)
{
    for (uint64_t count = 0;; count++) {
        struct packet *packet = queue_take(&free_buffers);

        if (count % BURST == 0)
            LAP_TRACE("rx.burst", LAP_U64("first", count + 1));
        packet->number = count + 1;
        if (!receive(packet))
            return count;
        LAP_TRACE_BURST("rx.packet", LAP_U64("number", packet->number),
                        LAP_REF_WITH("frame", packet->data, packet->length,
                                     LAP_FRESH | LAP_KEEP_HEAD | LAP_ETHERNET));
        queue_put(&workers[count / BURST % WORKERS].input, packet);
    }
}

/* The pool is followed by a guard, so that running off its end is a crash and not a mystery. */
static bool make_buffers(void)
{
    size_t size = BUFFERS * sizeof(struct packet);
    struct packet *pool =
        mmap(NULL, size + GUARD_SIZE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

    if (pool == MAP_FAILED || mprotect(pool, size, PROT_READ | PROT_WRITE) < 0) {
        perror("flowmeter: cannot make the buffers");
        return false;
    }
    queue_init(&free_buffers);
    for (size_t i = 0; i < BUFFERS; i++)
        queue_put(&free_buffers, &pool[i]);
    return true;
}

static bool start_workers(void)
{
    for (struct worker *worker = workers; worker < workers + WORKERS; worker++) {
        queue_init(&worker->input);
        if (pthread_create(&worker->thread, NULL, work, worker) != 0) {
            fputs("flowmeter: cannot start a worker\n", stderr);
            return false;
        }
    }
    return true;
}

/* Returns the number of packets that they metered. */
static uint64_t stop_workers(void)
{
    uint64_t metered = 0;

    for (struct worker *worker = workers; worker < workers + WORKERS; worker++) {
        queue_put(&worker->input, NULL);
        pthread_join(worker->thread, NULL);
        metered += worker->metered;
    }
    return metered;
}

int main(int argc, char **argv)
{
    const char *path = argv[1];

    if (argc > 2) {
        fputs("usage: flowmeter [CAPTURE]\n", stderr);
        return 2;
    }

    int status = lap_start(NULL);
    if (status < 0)
        fprintf(stderr, "flowmeter: not recording: %s\n", strerror(-status));
    LAP_NOTE("config", LAP_STR("source", path ? path : "built-in traffic"),
             LAP_U32("workers", WORKERS), LAP_U32("buffers", BUFFERS));
    if ((path && !capture_open(path)) || !make_buffers() || !start_workers())
        return 1;

    uint64_t received = receive_all(path ? capture_receive : traffic_receive);
    printf("%" PRIu64 " packets, %" PRIu64 " metered. None had a UDP length under 8, which is the "
           "bug, so here is a snapshot instead of a crash.\n",
           received, stop_workers());
    fflush(stdout);
    return lap_snapshot("end of the capture") < 0;
}
