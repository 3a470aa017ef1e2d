/*
 * Part of <lastlap.h>, not an interface: the path of an event that fits its thread's packet.
 *
 * This is compiled into programs, so its layouts are frozen. It knows a position and a limit and
 * nothing of rings, and it runs only while the library sets LAP_WORD_INLINE_ for the call site: a
 * release that records differently leaves that bit clear, and every event then goes to lap_emit_().
 * That is how programs of the first release run, whose inline code asks for bit 0.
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

/* A site's word is 0 while it is off. */
#define LAP_WORD_INLINE_ 0x80000000U
#define LAP_WORD_UNREGISTERED_ 2U

enum {
    LAP_IDS_ = 16384,
    LAP_ID_CLOCK_ = 3, /* A record that is only a time, for the bursts that follow. */
    LAP_PAIRS_ = 64,
    LAP_INLINE_SIZE_ = 8000, /* The most for the fields of a record, and again for its frames. */
    LAP_SIGNAL_FRAME_ = 1024 /* A handler runs at least this far below the code it interrupts. */
};

struct lap_site_field_ {
    int type; /* 0 ends the list. */
    const char *name;
    const char *c_type;
};

struct lap_site_ {
    const uint32_t *word; /* At first &lap_unregistered_; then in the arena. */
    uint16_t version, kind;
    uint32_t library_use; /* Its low half is the id that the site's records start with. */
    const char *name;
    const char *format;
    const struct lap_site_field_ *fields;
};

struct lap_writer_ {
    /*
     * A record is begun by storing the stack pointer in `lock`, which clears LAP_IDLE_, and ended
     * by storing its site's word. A signal handler that finds no LAP_IDLE_ keeps out, and so do a
     * new thread and a forked child.
     */
    union {
        uint64_t lock;
        uint32_t last[2]; /* Of the last event: the low half of its stack pointer, and its word. */
    } state;
    /*
     * In the packet's header: the distance from there to the end of the last whole record. A wild
     * write may change it, but nothing is written beyond the limit.
     */
    uint32_t *published;
    uint64_t limit;
    uint64_t base; /* Records store the counter less this. */
    /* By an extra's id: its word, and that of an event which the library has let it follow. */
    uint32_t pairs[LAP_PAIRS_][2];
    /* By id: how many more events the library need not see. It takes note of the rare ones. */
    int16_t credit[LAP_IDS_];
};

#define LAP_IDLE_ LAP_WORD_INLINE_

/*
 * In place of a word: LAP_TRACE_EACH holds the writer, but may be evaluating a field. A signal
 * handler keeps out. Other code takes the writer back, and the batch then opens it anew.
 */
#define LAP_HELD_ 0x7fffffffU

/* A record that is being written. */
struct lap_draft_ {
    struct lap_writer_ *writer;
    uint32_t *published;
    unsigned char *fields;
    uint64_t start, end; /* As distances from `published`. */
    uint32_t word;
    uint32_t is_extra, event_frame;

    /* For a batch: the state while it holds the writer, and what it keeps in registers. */
    uint64_t held;
    int16_t *credit_at;
    int32_t credit;
    uint32_t header; /* Without the size. */
};

LAP_API extern uint32_t lap_unregistered_;
LAP_API extern __thread struct lap_writer_ *lap_thread_writer_
    __attribute__((tls_model("initial-exec")));

/* The first release's writer. Its programs find it busy for ever. */
LAP_API extern __thread void *lap_thread_ __attribute__((tls_model("initial-exec")));

LAP_INLINE_ struct lap_writer_ *lap_own_writer_(void)
{
#if defined(__x86_64__) && !defined(__clang__)
    struct lap_writer_ *writer;
    intptr_t offset;

    /* gcc would load the variable's offset in each turn of a loop, which slows a burst by a tenth.
     */
    __asm__("{movq lap_thread_writer_@gottpoff(%%rip), %0"
            "|mov %0, QWORD PTR lap_thread_writer_@gottpoff[rip]}"
            : "=r"(offset));
    __asm__ volatile("{movq %%fs:(%1), %0|mov %0, QWORD PTR fs:[%1]}" : "=r"(writer) : "r"(offset));
    return writer;
#else
    return lap_thread_writer_;
#endif
}

/* For this project's wrappers of libc, which write into another ring. */
#ifndef LAP_WRITER_
#define LAP_WRITER_ lap_own_writer_()
#define LAP_EMIT_ lap_emit_
#endif

LAP_API uint32_t lap_register_(struct lap_site_ *site);
LAP_API void lap_emit_(struct lap_site_ *site, struct lap_value_ *values, uintptr_t frame);

/*
 * The inline path of a plain event or of either end of a span, as a function, for other languages.
 * The fields are as lap_store_() leaves them. Returns 0 if the event needs lap_emit_().
 */
LAP_API int lap_write_packed_(const struct lap_site_ *site, uint32_t word, const void *fields,
                              size_t size);

/* For Rust's panic hook: lap_snapshot(), with a panic for its cause. */
LAP_API int lap_panic_(const char *message);

/* Reads the clock for the bursts that follow. */
LAP_API void lap_tick_(uintptr_t frame);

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
LAP_INLINE_ int lap_elapsed_(const struct lap_writer_ *writer, uint32_t *ticks)
{
#ifdef __x86_64__
    uint32_t high;
    int too_long;

    /* rdtsc gives two halves, and joining them only to split them again costs five instructions. */
    __asm__ volatile("rdtsc\n\t"
                     "{subl %c4(%3), %0|sub %0, [%3 + %c4]}\n\t"
                     "{sbbl %c4 + 4(%3), %1|sbb %1, [%3 + %c4 + 4]}"
                     : "=&a"(*ticks), "=&d"(high), "=@ccnz"(too_long)
                     : "r"(writer), "i"(offsetof(struct lap_writer_, base)), "m"(writer->base));
    return too_long;
#else
    uint64_t elapsed = lap_counter_() - writer->base;

    *ticks = LAP_CAST_(uint32_t, elapsed);
    return elapsed >> 32 != 0;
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
    if (__builtin_expect((word & LAP_WORD_INLINE_) != 0, 1))
        return word;
    /* Or the compiler makes the next test first. */
    __asm__ volatile("" : "+r"(word));
    return word == LAP_WORD_UNREGISTERED_ ? lap_register_(site) : word;
}

LAP_INLINE_ size_t lap_id_of_(const struct lap_site_ *site)
{
    uint16_t id;

    memcpy(&id, &site->library_use, sizeof id);
    return id;
}

LAP_INLINE_ int lap_is_inline_(int kind, uint32_t word)
{
    return kind != LAP_KIND_NOTE_ && __builtin_expect((word & LAP_WORD_INLINE_) != 0, 1);
}

/* One test for both: the site may not be inline, or the writer is not idle. */
LAP_INLINE_ int lap_must_keep_out_(const struct lap_writer_ *writer, uint32_t word)
{
#ifdef __x86_64__
    int keep_out;

    /* gcc would copy the word first. */
    __asm__ volatile("{testl %2, %1|test %1, %2}"
                     : "=@ccns"(keep_out)
                     : "m"(writer->state.last[1]), "r"(word));
    return keep_out;
#else
    return (writer->state.last[1] & word & LAP_IDLE_) == 0;
#endif
}

LAP_INLINE_ void lap_lock_(struct lap_writer_ *writer)
{
#ifdef __x86_64__
    __asm__ volatile("{movq %%rsp, %0|mov %0, rsp}" : "=m"(writer->state.lock));
#else
    writer->state.lock = lap_frame_();
#endif
    /* Against a handler on this thread: from here on it leaves the writer alone. */
    __atomic_signal_fence(__ATOMIC_SEQ_CST);
}

LAP_INLINE_ void lap_unlock_(struct lap_writer_ *writer, uint32_t word)
{
    __atomic_signal_fence(__ATOMIC_SEQ_CST);
    writer->state.last[1] = word;
    __atomic_signal_fence(__ATOMIC_SEQ_CST);
}

/*
 * Unlocks with the state that an extra found, or else with no last event. With a const draft,
 * clang's analyzer reports unset fields wherever this is too deep for it to follow.
 */
LAP_INLINE_ int lap_give_up_(struct lap_draft_ *draft)
{
    if (draft->is_extra)
        draft->writer->state.last[0] = draft->event_frame;
    lap_unlock_(draft->writer, draft->is_extra ? draft->word : LAP_IDLE_);
    return 0;
}

/* Finds room in a locked writer. `size` includes the header. */
LAP_INLINE_ int lap_reserve_(struct lap_draft_ *draft, size_t size)
{
    draft->published = draft->writer->published;
    draft->start = __atomic_load_n(draft->published, __ATOMIC_RELAXED);
    draft->end = draft->start + size;
    /* Or gcc adds once more, in 32 bits, for lap_commit_(). */
    __asm__("" : "+r"(draft->end));
    return draft->end <= draft->writer->limit;
}

LAP_INLINE_ unsigned char *lap_at_distance_(const struct lap_draft_ *draft, uint64_t distance)
{
    return LAP_AS_POINTER_(unsigned char, LAP_CAST_(uintptr_t, draft->published) + distance);
}

/* Events that read no clock come faster than the cache fetches the ring by itself. */
LAP_INLINE_ void lap_prefetch_(const struct lap_draft_ *draft)
{
    __builtin_prefetch(lap_at_distance_(draft, draft->start + 1024), 1);
}

LAP_INLINE_ int lap_open_event_(struct lap_draft_ *draft, size_t id, int clocked, size_t size)
{
    struct lap_writer_ *writer = draft->writer;
    uint32_t ticks = 0;

    if (__builtin_expect(lap_must_keep_out_(writer, draft->word), 0))
        return 0;
    lap_lock_(writer);
    size += clocked ? 8 : 4;
    if (__builtin_expect(!lap_reserve_(draft, size), 0) ||
        __builtin_expect(clocked && lap_elapsed_(writer, &ticks), 0))
        return lap_give_up_(draft);
    if (!(__builtin_constant_p(id) && id == LAP_ID_CLOCK_) &&
        __builtin_expect(--*(writer->credit + id) < 0, 0))
        return lap_give_up_(draft);
    draft->fields = lap_put_(lap_at_distance_(draft, draft->start), (id << 16) + size, 4);
    /* Or gcc joins the two words in a vector register, which takes longer than a second store. */
    __atomic_signal_fence(__ATOMIC_SEQ_CST);
    if (clocked)
        draft->fields = lap_put_(draft->fields, ticks, 4);
    else
        lap_prefetch_(draft);
    return 1;
}

/* Goes on only in the plain case: the event is a known one, and was recorded near this frame. */
LAP_INLINE_ int lap_open_extra_(struct lap_draft_ *draft, size_t size)
{
    struct lap_writer_ *writer = draft->writer;
    const uint32_t word = draft->word, *pair = writer->pairs[word >> 16 & (LAP_PAIRS_ - 1)];
    const uint32_t *published;
    uint32_t before;

    if (__builtin_expect(pair[0] != word, 0))
        return 0;
    published = writer->published;
    before = __atomic_load_n(published, __ATOMIC_RELAXED);
    __atomic_signal_fence(__ATOMIC_SEQ_CST);
    draft->event_frame = writer->state.last[0];
    draft->word = writer->state.last[1];
    if (__builtin_expect(draft->word != pair[1], 0) ||
        __builtin_expect(draft->event_frame - LAP_CAST_(uint32_t, lap_frame_()) +
                                 (LAP_SIGNAL_FRAME_ - 1U) >=
                             2U * LAP_SIGNAL_FRAME_ - 1U,
                         0))
        return 0;
    lap_lock_(writer);

    const int fits = lap_reserve_(draft, size + 4);
    /* A handler has recorded since we looked, so the last event is not known. */
    if (__builtin_expect(draft->published != published, 0) ||
        __builtin_expect(draft->start != before, 0)) {
        lap_unlock_(writer, LAP_IDLE_);
        return 0;
    }
    if (__builtin_expect(!fits, 0))
        return lap_give_up_(draft);
    draft->fields =
        lap_put_(lap_at_distance_(draft, draft->start), (word & 0x3fff0000U) + size + 4, 4);
    return 1;
}

/* Starts a record with `size` bytes of fields. Returns 0 if it needs lap_emit_(). */
LAP_INLINE_ int lap_open_(struct lap_draft_ *draft, struct lap_writer_ *writer,
                          const struct lap_site_ *site, uint32_t word, int kind, size_t size)
{
    draft->writer = writer;
    draft->word = word;
    draft->is_extra = kind == LAP_KIND_EXTRA_;
    if (kind == LAP_KIND_NOTE_ || __builtin_expect(size > LAP_INLINE_SIZE_, 0))
        return 0;
    if (kind == LAP_KIND_EXTRA_)
        return lap_open_extra_(draft, size);
    return lap_open_event_(draft, lap_id_of_(site), kind != LAP_KIND_BURST_, size);
}

#define LAP_OPEN_OWN_(draft, ...) lap_open_(draft, LAP_WRITER_, __VA_ARGS__)

/* What is left for the frames of backtraces; negative once recording is frozen. */
LAP_INLINE_ ptrdiff_t lap_spare_room_(const struct lap_draft_ *draft)
{
    ptrdiff_t room = LAP_CAST_(ptrdiff_t, draft->writer->limit - draft->end);

    return room < LAP_INLINE_SIZE_ ? room : LAP_CAST_(ptrdiff_t, LAP_INLINE_SIZE_);
}

/* Returns the end of a backtrace, and takes its frames from *spare: negative if that was short. */
LAP_INLINE_ unsigned char *lap_pass_frames_(unsigned char *at, ptrdiff_t used, ptrdiff_t *spare)
{
    *spare = used < 0 ? used : *spare - used;
    return at + 2 + (used < 0 ? 0 : used);
}

/* Moves the end of an open record. With `spare` negative it abandons the record, and returns 0. */
LAP_INLINE_ int lap_resize_(struct lap_draft_ *draft, const unsigned char *end, ptrdiff_t spare)
{
    unsigned char *start = lap_at_distance_(draft, draft->start);
    uint16_t id;

    if (__builtin_expect(spare < 0, 0)) {
        memcpy(&id, start + 2, sizeof id);
        if (!draft->is_extra)
            draft->writer->credit[id % LAP_IDS_]++;
        return lap_give_up_(draft);
    }
    draft->end = LAP_CAST_(uintptr_t, end) - LAP_CAST_(uintptr_t, draft->published);
    lap_put_(start, draft->end - draft->start, 2);
    return 1;
}

LAP_INLINE_ void lap_commit_(const struct lap_draft_ *draft)
{
    /* Release: the dumper reads this first, and must then see the whole record. */
    __atomic_store_n(draft->published, LAP_CAST_(uint32_t, draft->end), __ATOMIC_RELEASE);
    if (draft->is_extra)
        draft->writer->state.last[0] = draft->event_frame;
    lap_unlock_(draft->writer, draft->word);
}

/* Until a batch has opened the writer, nothing fits after its end. */
LAP_INLINE_ struct lap_draft_ lap_new_batch_(void)
{
    struct lap_draft_ batch = {LAP_WRITER_, LAP_NULL_, LAP_NULL_, 0,         UINT32_MAX, 0,
                               0,           0,         0,         LAP_NULL_, 0,          0};

    batch.held = LAP_CAST_(uint64_t, LAP_HELD_) << 32 | LAP_CAST_(uint32_t, lap_frame_());
    return batch;
}

LAP_INLINE_ void lap_end_batch_(struct lap_draft_ *batch)
{
    __atomic_signal_fence(__ATOMIC_SEQ_CST);
    if (batch->published && batch->writer->state.lock == batch->held)
        lap_unlock_(batch->writer, batch->word);
    batch->end = UINT32_MAX;
}

/* Like lap_open_(), but it keeps the position in a register: reloading it is half of a burst. */
LAP_INLINE_ int lap_open_in_batch_(struct lap_draft_ *batch, const struct lap_site_ *site,
                                   uint32_t word, int kind, size_t size)
{
    __atomic_signal_fence(__ATOMIC_SEQ_CST);
    if (__builtin_expect(batch->end + size + 4 <= batch->writer->limit, 1) &&
        __builtin_expect(batch->writer->state.lock == batch->held, 1) &&
        __builtin_expect(size <= LAP_INLINE_SIZE_, 1) &&
        __builtin_expect(--batch->credit >= 0, 1)) {
        *batch->credit_at = LAP_CAST_(int16_t, batch->credit);
        batch->start = batch->end;
        batch->end += size + 4;
        batch->fields =
            lap_put_(lap_at_distance_(batch, batch->start), batch->header + size + 4, 4);
        lap_prefetch_(batch);
        return 1;
    }
    lap_end_batch_(batch);
    if (!LAP_OPEN_OWN_(batch, site, word, kind, size)) {
        batch->end = UINT32_MAX;
        return 0;
    }
    batch->header = LAP_CAST_(uint32_t, lap_id_of_(site) << 16);
    batch->credit_at = &batch->writer->credit[lap_id_of_(site)];
    batch->credit = *batch->credit_at;
    batch->writer->state.lock = batch->held;
    return 1;
}

LAP_INLINE_ void lap_commit_in_batch_(const struct lap_draft_ *batch)
{
    /* Release, as in lap_commit_(). */
    __atomic_store_n(batch->published, LAP_CAST_(uint32_t, batch->end), __ATOMIC_RELEASE);
    __atomic_signal_fence(__ATOMIC_SEQ_CST);
}

LAP_INLINE_ void lap_read_clock_(void)
{
    struct lap_draft_ draft;

    draft.writer = LAP_WRITER_;
    draft.word = LAP_IDLE_;
    draft.is_extra = 0;
    if (__builtin_expect(lap_open_event_(&draft, LAP_ID_CLOCK_, 1, 0), 1))
        lap_commit_(&draft);
    else
        lap_tick_(lap_frame_());
}

__attribute__((unused)) static const struct lap_site_field_ lap_scope_fields_[] = {
    {LAP_FIELD_PTR_, "lastlap_scope", ""}, {0, "", ""}};

/* The variable of a LAP_SPAN. Its address pairs the two ends, on whatever thread they are. */
LAP_INLINE_ void lap_end_span_(struct lap_site_ *const *scope)
{
    struct lap_site_ *site = *scope;
    uint32_t word = lap_word_(site);
    struct lap_draft_ draft;

    if (!word)
        return;
    if (LAP_OPEN_OWN_(&draft, site, word, LAP_KIND_END_, 8)) {
        lap_put_(draft.fields, LAP_CAST_(uintptr_t, scope), 8);
        lap_commit_(&draft);
    } else {
        struct lap_value_ value = lap_integer_(LAP_CAST_(uintptr_t, scope));

        LAP_EMIT_(site, &value, lap_frame_());
    }
}

#ifdef __cplusplus
}
#endif

#endif
