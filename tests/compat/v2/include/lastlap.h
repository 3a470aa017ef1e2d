/*
 * lastlap: a flight recorder for native Linux programs. pkg-config: lastlap.
 *
 *     lap_start(NULL);
 *     LAP_TRACE("net.rx", LAP_U16("port", port), LAP_REF("frame", data, length));
 *
 * Tracepoints may be used on any thread and in signal handlers. They never allocate from the heap,
 * lock or change errno. Their arguments are evaluated once, and not at all while the event is off
 * or before lap_start(). Names are string literals, or __func__. Define LAP_DISABLE to compile
 * everything out.
 *
 * A name that ends in an underscore is not part of the interface.
 */
#ifndef LASTLAP_H
#define LASTLAP_H

#include <stddef.h>
#include <stdint.h>

#ifndef LAP_API
#define LAP_API __attribute__((visibility("default")))
#endif

#ifdef __cplusplus
extern "C" {
#endif

/* Starting and dumping */

/** For lap_config.flags. */
enum {
    LAP_NO_HANDLER = 1 << 0,     /**< Install no signal handler; see lap_crash(). */
    LAP_FRAME_POINTERS = 1 << 1, /**< All code keeps frame pointers: backtraces follow them. */
    LAP_MEMORY_ALWAYS = 1 << 2,  /**< Dump memory even if the process is not dumpable. */
    LAP_NO_ENVIRONMENT = 1 << 3, /**< Ignore the LASTLAP_* variables. */
    LAP_NO_SYNC = 1 << 4         /**< Do not wait until a dump is on the disk. */
};

/**
 * A member that is zero keeps its default, and the environment overrides every member. The strings
 * are copied. docs/settings.md has the details.
 */
struct lap_config {
    size_t size; /**< sizeof(struct lap_config) */
    uint64_t flags;
    const char *dir;           /**< LASTLAP_DIR: where dumps go. */
    const char *arena_dir;     /**< LASTLAP_ARENA_DIR: where the rings live. */
    uint64_t ring;             /**< LASTLAP_RING: bytes of history for each thread. */
    uint64_t ref_budget;       /**< LASTLAP_REF_BUDGET: bytes of referenced memory in a dump. */
    uint64_t quota;            /**< LASTLAP_QUOTA: bytes of all dumps together. */
    const char *events;        /**< LASTLAP_EVENTS: "net.*,-net.idle" */
    const char *extra;         /**< LASTLAP_EXTRA: "net.*:backtrace,numa_node;db.write:errno" */
    const char *refs;          /**< LASTLAP_REFS: "net.rx:mbuf=128;db.write:buf=len" */
    const char *slow;          /**< LASTLAP_SLOW: "request=1ms" dumps when that span runs late. */
    uint64_t slow_interval_ns; /**< LASTLAP_SLOW_INTERVAL: the least time between such dumps. */
};

#ifndef LAP_DISABLE

/**
 * Starts recording; config may be NULL. It adds no thread. A later call with a config replaces the
 * settings, for the threads and call sites that have yet to trace. Returns 0 or -errno. Not for
 * signal handlers.
 */
LAP_API int lap_start(const struct lap_config *config);

/**
 * Dumps now and goes on; other threads are not disturbed. reason may be NULL. Returns 0 or -errno,
 * which is -ENODEV before lap_start(). Async-signal-safe.
 */
LAP_API int lap_snapshot(const char *reason);

/**
 * For a program's own crash handler: dumps the crash, given the handler's three arguments (a
 * siginfo_t and a ucontext_t; either may be NULL), and returns. A process's crash is dumped once.
 * Returns 0 or -errno. Async-signal-safe.
 */
LAP_API int lap_crash(int signal_number, const void *info, const void *context);

/**
 * Does now what this thread's first event would, and touches all of its ring, so that no later
 * event waits for a page. Returns 0, -ENODEV before lap_start(), or -ENOMEM. Async-signal-safe.
 */
LAP_API int lap_prepare_thread(void);

/** Says that this thread is alive, for `lastlap run --hang`. Async-signal-safe. */
LAP_API void lap_heartbeat(void);

/** Says that it is not hung, however long it is until its next lap_heartbeat(). Async-signal-safe.
 */
LAP_API void lap_idle(void);

/**
 * Keeps a range of memory out of the stacks, references and kept heads of every dump. It may be
 * called before lap_start(). Returns 0, or -ENOSPC after 1,024 ranges. Async-signal-safe.
 */
LAP_API int lap_secret(const void *start, size_t size);

/**
 * Puts a key and its latest value, such as "version" and "1.4", in every dump. Both are copied. A
 * value that is NULL or empty is left out. It may be called before lap_start(). Returns 0, -EINVAL
 * for no key, -E2BIG for a key over 63 bytes or a value over 255, or -ENOSPC after 64 keys.
 * Async-signal-safe.
 */
LAP_API int lap_annotate(const char *key, const char *value);

#endif

/* Events. Each takes a name and up to 16 fields. */

#define LAP_TRACE(...) LAP_EVENT_(LAP_KIND_POINT_, __VA_ARGS__)

/** Reads no clock: it takes the time of the thread's previous event. */
#define LAP_TRACE_BURST(...) LAP_EVENT_(LAP_KIND_BURST_, __VA_ARGS__)

/**
 * LAP_TRACE_EACH(name, i, count, fields...) records `count` burst events for one reading of the
 * clock. It declares i, of the count's type, and evaluates the fields for each value from 0.
 */
#define LAP_TRACE_EACH(name, index, ...) LAP_TRACE_EACH_(name, index, __VA_ARGS__)

/** For what must never be overwritten, such as the configuration: every occurrence is kept. */
#define LAP_NOTE(...) LAP_EVENT_(LAP_KIND_NOTE_, __VA_ARGS__)

/** Appends to this thread's last event if that has this name; else it is dropped and counted. */
#define LAP_EXTRA(...) LAP_EVENT_(LAP_KIND_EXTRA_, __VA_ARGS__)

#define LAP_BEGIN(...) LAP_EVENT_(LAP_KIND_BEGIN_, __VA_ARGS__)
#define LAP_END(...) LAP_EVENT_(LAP_KIND_END_, __VA_ARGS__)

/** LAP_BEGIN_ID(name, id, fields...) pairs by its id: such spans may overlap and change threads. */
#define LAP_BEGIN_ID(name, ...) LAP_KEYED_(LAP_KIND_BEGIN_, name, LAP_SPAN_ID_, __VA_ARGS__)
#define LAP_END_ID(name, ...) LAP_KEYED_(LAP_KIND_END_, name, LAP_SPAN_ID_, __VA_ARGS__)

/** LAP_BEGIN_AT(name, ns, fields...) began at that CLOCK_MONOTONIC time. LAP_END ends it. */
#define LAP_BEGIN_AT(name, ...) LAP_KEYED_(LAP_KIND_BEGIN_, name, LAP_SPAN_START_, __VA_ARGS__)

/** Begins here and ends with the scope. It is a declaration: goto and longjmp must not cross it. */
#define LAP_SPAN(...) LAP_SPAN_(__COUNTER__, __VA_ARGS__)

/** LAP_PRINTF(name, format, arguments...) stores the arguments; the reader formats them. */
#define LAP_PRINTF(name, ...) LAP_PRINTF_(name, __VA_ARGS__)

/* Fields that hold a value */

#define LAP_U8(name, ...) LAP_INTEGER_(LAP_FIELD_U8_, name, __VA_ARGS__)
#define LAP_U16(name, ...) LAP_INTEGER_(LAP_FIELD_U16_, name, __VA_ARGS__)
#define LAP_U32(name, ...) LAP_INTEGER_(LAP_FIELD_U32_, name, __VA_ARGS__)
#define LAP_U64(name, ...) LAP_INTEGER_(LAP_FIELD_U64_, name, __VA_ARGS__)
#define LAP_I8(name, ...) LAP_INTEGER_(LAP_FIELD_I8_, name, LAP_NUMBER_(int64_t, __VA_ARGS__))
#define LAP_I16(name, ...) LAP_INTEGER_(LAP_FIELD_I16_, name, LAP_NUMBER_(int64_t, __VA_ARGS__))
#define LAP_I32(name, ...) LAP_INTEGER_(LAP_FIELD_I32_, name, LAP_NUMBER_(int64_t, __VA_ARGS__))
#define LAP_I64(name, ...) LAP_INTEGER_(LAP_FIELD_I64_, name, LAP_NUMBER_(int64_t, __VA_ARGS__))
#define LAP_BOOL(name, ...) LAP_INTEGER_(LAP_FIELD_BOOL_, name, !!(__VA_ARGS__))
#define LAP_PTR(name, ...) LAP_INTEGER_(LAP_FIELD_PTR_, name, __VA_ARGS__)
#define LAP_F64(name, ...) (LAP_FIELD_F64_, name, "", lap_real_(LAP_NUMBER_(double, __VA_ARGS__)))

/** Copies a string, which may be NULL, up to LAP_MAX_STRING bytes. In C++, also a string or view.
 */
#define LAP_STR(name, ...) (LAP_FIELD_STR_, name, "", LAP_STRING_(__VA_ARGS__))

/*
 * Where a macro takes a pointer and a length, in C++ one std::span, vector, array or string may
 * stand for both.
 */

/** LAP_TEXT(name, pointer, length) copies text that need not end in a NUL, like LAP_STR. */
#define LAP_TEXT(name, ...) (LAP_FIELD_STR_, name, "", LAP_TEXT_(__VA_ARGS__))

/** LAP_BYTES(name, pointer, length) copies memory, up to LAP_MAX_BYTES. */
#define LAP_BYTES LAP_BYTES_

/** The caller's stack, up to LAP_MAX_FRAMES. */
#define LAP_BACKTRACE(name) LAP_INTEGER_(LAP_FIELD_BACKTRACE_, name, 0)

/* What is longer is cut, and marked as cut. */
#define LAP_MAX_STRING 4096
#define LAP_MAX_BYTES 10240
#define LAP_MAX_FRAMES 512

/* References: the tracepoint stores the pointer, and the dump holds what it points to. */

/** LAP_REF(name, pointer, length), and LAP_REF_WITH(name, pointer, length, flags). */
#define LAP_REF(name, ...) LAP_REF_WITH(name, __VA_ARGS__, 0)
#define LAP_REF_WITH LAP_REF_WITH_
#define LAP_REF_STR(name, ...) (LAP_FIELD_REF_STR_, name, "", LAP_C_STRING_(__VA_ARGS__))

/**
 * LAP_REF_AS(name, type, pointer): the report shows the memory as that type, which the pointer must
 * point to. The type may hold commas.
 */
#define LAP_REF_AS(name, type, ...)                                                                \
    (LAP_FIELD_REF_, name, #type LAP_REST_OF_TYPE_(__VA_ARGS__), LAP_TYPED_(type, __VA_ARGS__))

/* Flags for LAP_REF_WITH. LAP_KEEP_HEAD and LAP_CHECK read the memory at the tracepoint. */
#define LAP_FRESH 0x1U     /**< The buffer starts a new life: earlier references to it are stale. */
#define LAP_KEEP_HEAD 0x2U /**< Copy the first 64 bytes now. */
#define LAP_CHECK 0x4U     /**< Take a checksum of all the bytes now. */
#define LAP_ETHERNET 0x8U  /**< An Ethernet frame, for `lastlap export --to pcapng`. */

/** LAP_KEEP_HEAD with another size: 1 to 4,080 bytes, rounded up to a multiple of 16. */
#define LAP_KEEP_HEAD_OF(bytes) (LAP_KEEP_HEAD | ((LAP_CAST_(uint32_t, bytes) + 15U) / 16U) << 8)

/* Records built at run time, for scripts and other languages */

#ifndef LAP_DISABLE

/** One kind of event or extra, and the fields added so far. One thread at a time. */
struct lap_record;

/**
 * Defines a record from a description such as "event db.query: u64 id, str text" or
 * "extra net.rx: i32 numa_node, backtrace stack". The kinds are event, burst, note, begin, end and
 * extra; the types u8 to u64, i8 to i64, f64, bool, ptr, str, bytes, ref, ref_str and backtrace.
 * Returns 0 or -errno; for -EINVAL, standard error says what is wrong.
 */
LAP_API int lap_record_open(const char *description, struct lap_record **out);
LAP_API void lap_record_close(struct lap_record *record);

/*
 * Each adds the next field; a backtrace needs no adding. Strings and bytes are copied at once.
 * They return 0, or -EINVAL if the next field is of another sort, which discards the fields so far.
 * These and lap_record_commit() are async-signal-safe.
 */
LAP_API int lap_record_add_uint(struct lap_record *record, uint64_t value); /* Also bool, ptr. */
LAP_API int lap_record_add_int(struct lap_record *record, int64_t value);
LAP_API int lap_record_add_double(struct lap_record *record, double value);
LAP_API int lap_record_add_string(struct lap_record *record, const char *text); /* Also ref_str. */
LAP_API int lap_record_add_bytes(struct lap_record *record, const void *data, size_t size);
LAP_API int lap_record_add_ref(struct lap_record *record, const void *data, size_t size,
                               uint32_t flags);

/** Records it, if its event is on, and starts the next. Returns 0, or -EINVAL if fields lack. */
LAP_API int lap_record_commit(struct lap_record *record);

#endif

#ifdef __cplusplus
}
#endif

#include <lastlap/inline/macros.h>

#endif
