/*
 * Recording an event device. It has no callbacks, and its tracepoints are compiled out, so
 * functions of ours take the driver's places in this process's rte_event_fp_ops.
 */
#include "base/macros.h"
#include "dpdk/functions.h"
#include "dpdk/version.h"
#include "os/line.h"

/* Each device needs functions of its own, since a driver's are not told the device. */
#define DEVICES(X) X(0) X(1) X(2) X(3)

static struct rte_event_fp_ops drivers[4];

/* Whether this thread's last enqueue found no room. */
static __thread bool is_retrying;

static uint8_t number_of(uint8_t device, const void *port)
{
    uint8_t number = 0;

    while (number + 1 < RTE_EVENT_MAX_PORTS_PER_DEV && drivers[device].data[number] != port)
        number++;
    return number;
}

/* The time is taken first: another lcore may have an event before the driver returns. */
static void before_enqueue(uint16_t count)
{
    if (count && !is_retrying)
        lap_read_clock_();
}

static uint16_t enqueued(uint8_t device, const void *port, const struct rte_event *events,
                         uint16_t offered, uint16_t count)
{
    static const char *const operations[] = {"new", "forward", "release", "unknown"};
    uint8_t number = count ? number_of(device, port) : 0;

    is_retrying = offered && !count;
    for (const struct rte_event *event = events; event < events + count; event++)
        LAP_TRACE_BURST("dpdk.enqueue", LAP_U8("device", device), LAP_U8("port", number),
                        LAP_U8("queue", event->queue_id), LAP_U32("flow", (uint32_t)event->flow_id),
                        LAP_PTR("payload", event->event_ptr), LAP_STR("op", operations[event->op]));
    return count;
}

static uint16_t dequeued(uint8_t device, const void *port, const struct rte_event *events,
                         uint16_t count)
{
    if (!count)
        return 0;

    uint8_t number = number_of(device, port);
    is_retrying = false;
    LAP_TRACE_EACH("dpdk.dequeue", i, count, LAP_U8("device", device), LAP_U8("port", number),
                   LAP_U8("queue", events[i].queue_id),
                   LAP_U32("flow", (uint32_t)events[i].flow_id),
                   LAP_PTR("payload", events[i].event_ptr));
    return count;
}

#define DEFINE_ENQUEUE(device, member, qualifier)                                                  \
    static uint16_t member##_##device(void *port, qualifier struct rte_event *events,              \
                                      uint16_t count)                                              \
    {                                                                                              \
        before_enqueue(count);                                                                     \
        return enqueued(device, port, events, count, drivers[device].member(port, events, count)); \
    }

/* Before 24.11, a burst of one has functions of its own. */
#if RTE_VERSION < RTE_VERSION_NUM(24, 11, 0, 0)
#define DEFINE_SINGLES(device)                                                                     \
    static uint16_t enqueue_##device(void *port, const struct rte_event *event)                    \
    {                                                                                              \
        before_enqueue(1);                                                                         \
        return enqueued(device, port, event, 1, drivers[device].enqueue(port, event));             \
    }                                                                                              \
    static uint16_t dequeue_##device(void *port, struct rte_event *event, uint64_t timeout)        \
    {                                                                                              \
        return dequeued(device, port, event, drivers[device].dequeue(port, event, timeout));       \
    }
#define SINGLES(X, device) X(device, enqueue) X(device, dequeue)
#else
#define DEFINE_SINGLES(device)
#define SINGLES(X, device)
#endif

#define MEMBERS(X, device)                                                                         \
    SINGLES(X, device)                                                                             \
    X(device, enqueue_burst)                                                                       \
    X(device, enqueue_new_burst)                                                                   \
    X(device, enqueue_forward_burst)                                                               \
    X(device, txa_enqueue)                                                                         \
    X(device, txa_enqueue_same_dest)                                                               \
    X(device, dequeue_burst)

/* Release: a thread that is polling already must find the driver's function when it calls ours. */
#define TAKE_PLACE(device, member)                                                                 \
    if (places->member && places->member != member##_##device) {                                   \
        drivers[device].member = places->member;                                                   \
        __atomic_store_n(&places->member, member##_##device, __ATOMIC_RELEASE);                    \
    }

#define DEFINE_DEVICE(device)                                                                      \
    DEFINE_SINGLES(device)                                                                         \
    DEFINE_ENQUEUE(device, enqueue_burst, const)                                                   \
    DEFINE_ENQUEUE(device, enqueue_new_burst, const)                                               \
    DEFINE_ENQUEUE(device, enqueue_forward_burst, const)                                           \
    DEFINE_ENQUEUE(device, txa_enqueue, )                                                          \
    DEFINE_ENQUEUE(device, txa_enqueue_same_dest, )                                                \
    static uint16_t dequeue_burst_##device(void *port, struct rte_event *events, uint16_t count,   \
                                           uint64_t timeout)                                       \
    {                                                                                              \
        return dequeued(device, port, events,                                                      \
                        drivers[device].dequeue_burst(port, events, count, timeout));              \
    }                                                                                              \
    static void take_places_##device(struct rte_event_fp_ops *places)                              \
    {                                                                                              \
        drivers[device].data = places->data;                                                       \
        MEMBERS(TAKE_PLACE, device)                                                                \
    }
DEVICES(DEFINE_DEVICE)

#define LIST_DEVICE(device) take_places_##device,
static void (*const take_places[])(struct rte_event_fp_ops *) = {DEVICES(LIST_DEVICE)};

int lap_dpdk_record_eventdev(uint8_t device)
{
    int status = lap_start(NULL);

    if (status != 0)
        return status;
    if (!lap_dpdk.rte_event_fp_ops ||
        (lap_dpdk.rte_event_dev_count && device >= lap_dpdk.rte_event_dev_count())) {
        lap_say("event device %u cannot be recorded: there is no such device", device);
        return -ENODEV;
    }
    if (!lap_dpdk_abi_matches()) {
        lap_say("event device %u cannot be recorded: lastlap was built for DPDK %d.%02d", device,
                RTE_VER_YEAR, RTE_VER_MONTH);
        return -ENOTSUP;
    }
    if (device >= LAP_COUNT(take_places)) {
        lap_say("event device %u cannot be recorded: only the first four can", device);
        return -ENOTSUP;
    }
    lap_dpdk_start();
    take_places[device](&(*lap_dpdk.rte_event_fp_ops)[device]);
    return 0;
}
