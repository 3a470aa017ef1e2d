/*
 * lastlap's DPDK adapter: packets and DPDK's own trace in the dump. pkg-config: lastlap-dpdk.
 *
 *     rte_eth_dev_configure(port, ...);
 *     lap_dpdk_record_port(port, NULL);
 *     LAP_TRACE("app.drop", LAP_MBUF("packet", mbuf));
 *
 * The functions are for after rte_eal_init() and not for signal handlers. They return 0 or -errno,
 * and say on standard error what went wrong. docs/dpdk.md is the manual.
 */
#ifndef LASTLAP_DPDK_H
#define LASTLAP_DPDK_H

#include <lastlap.h>

#include <rte_mbuf.h>
#include <rte_trace_point.h>

#ifdef __cplusplus
extern "C" {
#endif

/** For lap_dpdk_options.flags. */
enum {
    LAP_DPDK_REFERENCE_ONLY = 1 << 0, /**< Keep no head, and so never read a packet's data. */
    LAP_DPDK_UNLESS_CHOSEN_ = 1 << 30 /* Options that the program gave for the port stand. */
};

/** A member that is zero keeps its default. */
struct lap_dpdk_options {
    size_t size; /**< sizeof(struct lap_dpdk_options) */
    uint32_t flags;
    uint32_t head;   /**< Bytes copied from each packet: 64. Up to 4,080, in steps of 16. */
    uint32_t retain; /**< Keep each queue's last so many received packets from being reused. */
    /** For `retain`: the port's pool, if its driver cannot tell. Without it, every pool must do. */
    struct rte_mempool *pool;
    /** A pcap expression. Packets that match are kept whole, in a ring that has only those. */
    const char *filter;
    uint32_t sample; /**< Keep one in so many that way: of those that match, or else of all. */
};

#ifndef LAP_DISABLE

/**
 * Starts the recorder if nothing has, and has every dump include the events of the enabled
 * RTE_TRACE_POINTs. Returns -ENOTSUP for a DPDK whose trace buffers are laid out in an unknown way.
 */
LAP_API int lap_dpdk_start(void);

/**
 * Records each packet on each queue of a configured port, as `dpdk.rx` or `dpdk.tx`. It calls
 * lap_dpdk_start(), and works even if that finds the layout unknown. options may be NULL.
 *
 * Calling it again replaces the options and takes in new queues; no thread may then be polling the
 * port. If retention is refused, nothing changes: -ENOBUFS for too small a pool, -ENOTSUP for fast
 * free or another unsafe set-up. Nor does it for a bad filter: -EINVAL.
 */
LAP_API int lap_dpdk_record_port(uint16_t port, const struct lap_dpdk_options *options);

/**
 * Ends that, and frees the retained packets. Call it when no thread polls the port any more, before
 * closing it or freeing its pool. Returns -ENOENT, silently, if the port is not being recorded.
 */
LAP_API int lap_dpdk_release_port(uint16_t port);

/**
 * Records what an event device's ports take and give, as `dpdk.enqueue` and `dpdk.dequeue`. Call it
 * after each rte_event_dev_start(). Returns -ENOTSUP for another ABI of DPDK, or a device above 3.
 */
LAP_API int lap_dpdk_record_eventdev(uint8_t device);

LAP_API struct lap_value_ lap_dpdk_chain_(const struct rte_mbuf *mbuf, uint32_t flags);

#else

LAP_EMPTY_(lap_dpdk_start, void)
LAP_EMPTY_(lap_dpdk_record_port, LAP_IGNORED_ uint16_t port,
           LAP_IGNORED_ const struct lap_dpdk_options *options)
LAP_EMPTY_(lap_dpdk_record_eventdev, LAP_IGNORED_ uint8_t device)
LAP_EMPTY_(lap_dpdk_release_port, LAP_IGNORED_ uint16_t port)

#endif

/**
 * An mbuf, which may be NULL, as five fields of any lastlap event:
 *
 *     NAME           a reference to its data, all segments joined, with a kept head
 *     NAME_mbuf      a reference to the struct rte_mbuf, whose first 64 bytes are kept
 *     NAME_port, NAME_nb_segs, NAME_refcnt
 */
#define LAP_MBUF(name, mbuf) LAP_MBUF_WITH(name, mbuf, LAP_KEEP_HEAD | LAP_ETHERNET)

/** The same, with the flags of LAP_REF_WITH for the data. A chain gets no LAP_CHECK. */
#define LAP_MBUF_WITH(name, mbuf, flags)                                                           \
    (LAP_FIELD_REF_, name, "", lap_mbuf_data_(&lap_shared_, mbuf, flags)),                         \
        (LAP_FIELD_REF_, name "_mbuf", "struct rte_mbuf",                                          \
         lap_memory_(lap_shared_, sizeof(struct rte_mbuf), LAP_KEEP_HEAD)),                        \
        LAP_U16(name "_port", LAP_MBUF_MEMBER_(port)),                                             \
        LAP_U16(name "_nb_segs", LAP_MBUF_MEMBER_(nb_segs)),                                       \
        LAP_U16(name "_refcnt", lap_shared_ ? rte_mbuf_refcnt_read(LAP_SHARED_MBUF_) : 0)

#define LAP_SHARED_MBUF_ LAP_AS_POINTER_(const struct rte_mbuf, lap_shared_)
#define LAP_MBUF_MEMBER_(member) (lap_shared_ ? LAP_SHARED_MBUF_->member : 0)

LAP_INLINE_ struct lap_value_ lap_mbuf_data_(const void **shared, const struct rte_mbuf *mbuf,
                                             uint32_t flags)
{
    *shared = mbuf;
    if (!mbuf)
        return lap_memory_(mbuf, 0, flags);
#ifndef LAP_DISABLE
    if (__builtin_expect(mbuf->nb_segs > 1, 0))
        return lap_dpdk_chain_(mbuf, flags);
#endif
    return lap_memory_(LAP_AS_POINTER_(const char, mbuf->buf_addr) + mbuf->data_off, mbuf->data_len,
                       flags);
}

/**
 * In an RTE_TRACE_POINT, in place of rte_trace_point_emit_ptr(): the dump holds the `length` bytes
 * that the pointer leads to. DPDK's own trace gets the pointer and a field NAME_ref_length.
 */
#ifdef _RTE_TRACE_POINT_REGISTER_H_
#define lap_trace_point_emit_ref(pointer, length)                                                  \
    do {                                                                                           \
        (void)sizeof(pointer);                                                                     \
        (void)sizeof(length);                                                                      \
        __rte_trace_point_emit_field(sizeof(uintptr_t), #pointer, "uintptr_t");                    \
        __rte_trace_point_emit_field(sizeof(uint64_t), #pointer LAP_REF_LENGTH_, "uint64_t");      \
    } while (0)
#else
#define lap_trace_point_emit_ref(pointer, length)                                                  \
    do {                                                                                           \
        const uintptr_t lap_address_ = LAP_CAST_(uintptr_t, pointer);                              \
        const uint64_t lap_length_ = LAP_CAST_(uint64_t, length);                                  \
        rte_trace_point_emit_ptr(lap_address_);                                                    \
        rte_trace_point_emit_u64(lap_length_);                                                     \
    } while (0)
#endif

#define LAP_REF_LENGTH_ "_ref_length"

#ifdef __cplusplus
}
#endif

#endif
