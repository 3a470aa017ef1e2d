/*
 * Part of <lastlap.h>, not an interface: the path of an event that fits its thread's packet.
 *
 * This is compiled into programs, so its layouts are frozen. It knows a cursor and a limit and
 * nothing of rings, and it runs only while the library sets LAP_WORD_INLINE_ for the call site: a
 * release that records differently leaves that bit clear, and every event then goes to lap_emit_().
 */
#ifndef LASTLAP_INLINE_WRITER_H
#define LASTLAP_INLINE_WRITER_H

#include <lastlap/inline/fields.h>

#if !(defined(__x86_64__) || defined(__aarch64__)) || __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__
#error "lastlap records on x86-64 and AArch64; define LAP_DISABLE elsewhere"
#endif

#ifdef __cplusplus
extern "C" {
#endif

enum {
    LAP_KIND_POINT_,
    LAP_KIND_BURST_,
    LAP_KIND_NOTE_,
    LAP_KIND_BEGIN_,
    LAP_KIND_END_,
    LAP_KIND_EXTRA_
};

#define LAP_SITE_VERSION_ 1

/* A site's word is 0 while it is off. Its upper half is the id that its records start with. */
#define LAP_WORD_INLINE_ 1U
#define LAP_WORD_UNREGISTERED_ 2U

struct lap_site_field_ {
    int type; /* 0 ends the list. */
    const char *name;
    const char *c_type;
};

struct lap_site_ {
    const uint32_t *word; /* At first &lap_unregistered_; then in the arena. */
    uint16_t version, kind;
    uint32_t library_use;
    const char *name;
    const char *format;
    const struct lap_site_field_ *fields;
};

struct lap_writer_ {
    /*
     * The low half of a stack pointer << 32: that of the record in progress or, with LAP_IDLE_ and
     * its site's word, of the last event. A signal handler that finds no LAP_IDLE_ keeps out, and
     * so do a new thread and a forked child.
     */
    uint64_t state;
    uintptr_t cursor, limit;
    uint32_t *published;
    uint64_t base; /* Records store the counter less this. */
};

#define LAP_IDLE_ LAP_WORD_INLINE_

LAP_API extern uint32_t lap_unregistered_;
LAP_API extern __thread struct lap_writer_ *lap_thread_ __attribute__((tls_model("initial-exec")));

LAP_API uint32_t lap_register_(struct lap_site_ *site);
LAP_API void lap_emit_(struct lap_site_ *site, struct lap_value_ *values, uintptr_t frame);

/* Stores the caller's stack in up to `room` bytes after its depth. Returns those used, or -1. */
LAP_API ptrdiff_t lap_backtrace_(unsigned char *at, ptrdiff_t room);

LAP_INLINE_ uint64_t lap_counter_(void)
{
#ifdef __x86_64__
    return __builtin_ia32_rdtsc();
#else
    uint64_t counter;

    __asm__ volatile("mrs %0, cntvct_el0" : "=r"(counter));
    return counter;
#endif
}

/* Sets *ticks to the counter less the writer's base. Returns nonzero if that does not fit. */
LAP_INLINE_ uint32_t lap_elapsed_(const struct lap_writer_ *writer, uint32_t *ticks)
{
#ifdef __x86_64__
    uint32_t high;

    /* rdtsc gives two halves, and joining them only to split them again costs five instructions. */
    __asm__ volatile("rdtsc\n\t"
                     "{subl %c3(%2), %0|sub %0, [%2 + %c3]}\n\t"
                     "{sbbl %c3 + 4(%2), %1|sbb %1, [%2 + %c3 + 4]}"
                     : "=&a"(*ticks), "=&d"(high)
                     : "r"(writer), "i"(offsetof(struct lap_writer_, base)), "m"(writer->base)
                     : "cc");
    return high;
#else
    uint64_t elapsed = lap_counter_() - writer->base;

    *ticks = LAP_CAST_(uint32_t, elapsed);
    return LAP_CAST_(uint32_t, elapsed >> 32);
#endif
}

LAP_INLINE_ uintptr_t lap_frame_(void)
{
    uintptr_t frame;

#ifdef __x86_64__
    __asm__ volatile("{movq %%rsp, %0|mov %0, rsp}" : "=r"(frame));
#else
    __asm__ volatile("mov %0, sp" : "=r"(frame));
#endif
    return frame;
}

LAP_INLINE_ uint32_t lap_word_(struct lap_site_ *site)
{
    /* What the pointer leads to is read through it, and was written before it: see site.c. */
    uint32_t word =
        __atomic_load_n(__atomic_load_n(&site->word, __ATOMIC_RELAXED), __ATOMIC_RELAXED);

    /* In this order an event that is off takes one jump, and one that is on takes none. */
    if (!word)
        return 0;
    if (__builtin_expect(word & LAP_WORD_INLINE_, 1))
        return word;
    /* Or the compiler makes the next test first. */
    __asm__ volatile("" : "+r"(word));
    return word == LAP_WORD_UNREGISTERED_ ? lap_register_(site) : word;
}

LAP_INLINE_ int lap_is_inline_(int kind, uint32_t word)
{
    return kind != LAP_KIND_NOTE_ && kind != LAP_KIND_EXTRA_ &&
           __builtin_expect(word & LAP_WORD_INLINE_, 1);
}

/* Starts a record with `size` bytes of fields, and returns where they go; NULL if it cannot. */
LAP_INLINE_ unsigned char *lap_open_(struct lap_writer_ *writer, uint32_t word, int kind,
                                     size_t size, uintptr_t frame)
{
    uint32_t ticks = 0, too_long = 0;
    unsigned char *at;
    uintptr_t cursor;

    if (__builtin_expect(!(__atomic_load_n(&writer->state, __ATOMIC_RELAXED) & LAP_IDLE_), 0))
        return LAP_NULL_;
    __atomic_store_n(&writer->state, frame << 32, __ATOMIC_RELAXED);
    /* Against a handler on this thread: from here on it leaves the writer alone. */
    __atomic_signal_fence(__ATOMIC_SEQ_CST);
    if (kind != LAP_KIND_BURST_)
        too_long = lap_elapsed_(writer, &ticks);
    cursor = writer->cursor;
    size += kind == LAP_KIND_BURST_ ? 4 : 8;
    if (__builtin_expect(
            too_long || cursor + size > __atomic_load_n(&writer->limit, __ATOMIC_RELAXED), 0)) {
        __atomic_store_n(&writer->state, frame << 32 | LAP_IDLE_, __ATOMIC_RELAXED);
        return LAP_NULL_;
    }
    if (!cursor)
        __builtin_unreachable();
    at = lap_put_(LAP_AS_POINTER_(unsigned char, cursor), (word & 0xffff0000U) | size, 4);
    return kind == LAP_KIND_BURST_ ? at : lap_put_(at, ticks, 4);
}

/* What is left for the frames of backtraces; negative once recording is frozen. */
LAP_INLINE_ ptrdiff_t lap_spare_room_(const struct lap_writer_ *writer, const unsigned char *end)
{
    return LAP_CAST_(ptrdiff_t,
                     __atomic_load_n(&writer->limit, __ATOMIC_RELAXED) - LAP_CAST_(uintptr_t, end));
}

/* Returns the end of a backtrace, and takes its frames from *spare: negative if that was short. */
LAP_INLINE_ unsigned char *lap_pass_frames_(unsigned char *at, ptrdiff_t used, ptrdiff_t *spare)
{
    *spare = used < 0 ? used : *spare - used;
    return at + 2 + (used < 0 ? 0 : used);
}

/* Sets the size of a record that has backtraces. If they did not fit, abandons it and returns 0. */
LAP_INLINE_ int lap_resize_(struct lap_writer_ *writer, const unsigned char *end, ptrdiff_t spare,
                            uintptr_t frame)
{
    if (__builtin_expect(spare < 0, 0)) {
        __atomic_store_n(&writer->state, frame << 32 | LAP_IDLE_, __ATOMIC_RELAXED);
        return 0;
    }
    lap_put_(LAP_AS_POINTER_(unsigned char, writer->cursor),
             LAP_CAST_(uintptr_t, end) - writer->cursor, 2);
    return 1;
}

LAP_INLINE_ void lap_commit_(struct lap_writer_ *writer, uint32_t word, const unsigned char *end,
                             uintptr_t frame)
{
    uintptr_t cursor = LAP_CAST_(uintptr_t, end);

    writer->cursor = cursor;
    /* Release: the dumper reads this first, and must then see the whole record. */
    __atomic_store_n(writer->published, LAP_CAST_(uint32_t, cursor), __ATOMIC_RELEASE);
    __atomic_signal_fence(__ATOMIC_SEQ_CST);
    __atomic_store_n(&writer->state, frame << 32 | word, __ATOMIC_RELAXED);
}

LAP_INLINE_ void lap_end_span_(struct lap_site_ *const *site)
{
    uint32_t word = lap_word_(*site);

    if (word) {
        struct lap_writer_ *writer = lap_thread_;
        uintptr_t frame = lap_frame_();
        const unsigned char *end =
            word & LAP_WORD_INLINE_ ? lap_open_(writer, word, LAP_KIND_END_, 0, frame) : LAP_NULL_;

        if (end)
            lap_commit_(writer, word, end, frame);
        else
            lap_emit_(*site, LAP_NULL_, frame);
    }
}

#ifdef __cplusplus
}
#endif

#endif
