/*
 * What a dump knows of its process at the moment it was made: the `lastlap.*` events of its
 * `process` stream, gathered. docs/dump-format.md gives the meaning of every member.
 */
#ifndef LAP_TIMELINE_PROCESS_H
#define LAP_TIMELINE_PROCESS_H

#include "arch/arch.h"
#include "base/pool.h"
#include "format/own.h"
#include "timeline/source.h"

enum lap_cause_kind {
    LAP_CAUSE_OTHER, /* From a later release. */
    LAP_CAUSE_SIGNAL,
    LAP_CAUSE_SNAPSHOT,
    LAP_CAUSE_HANG,
    LAP_CAUSE_SLOW,
    LAP_CAUSE_KILLED,
    LAP_CAUSE_RESET,
    LAP_CAUSE_PANIC, /* Of Rust or Go, which ended the process without a signal. */
    LAP_CAUSE_EXIT,  /* With the status in `code`. */
    LAP_CAUSE_PEER,  /* Another process of its incident was dumped. */
};

struct lap_cause {
    enum lap_cause_kind kind;
    const char *name; /* Of the kind, as the dump has it. */
    const char *reason;
    int32_t tid; /* LAP_UNKNOWN if no one thread is to blame. */
    int32_t signal, code, sender;
    uint64_t address;
    uint64_t duration_ns, limit_ns;
    const char *message;        /* The program's last words. */
    const char *exception_type; /* Mangled. */
    const uint64_t *thrown_at;  /* The return addresses at its throw. */
    size_t thrown_count;
};

/* The cause may be NULL. */
static inline bool lap_cause_is(const struct lap_cause *cause, enum lap_cause_kind kind)
{
    return cause && cause->kind == kind;
}

struct lap_saved_memory_piece {
    uint64_t address;
    const uint8_t *bytes;
    size_t size;
};

/* What a blocked thread waits for; see dump/waits.h. */
struct lap_thread_wait {
    const char *kind; /* "mutex", "read", "write" or "join". NULL: none of these. */
    uint64_t lock;
    int32_t owner; /* 0 if unknown. */
};

struct lap_thread {
    int32_t tid;
    const char *comm;
    uint64_t registers[LAP_MAX_REGISTERS]; /* In the format's order for the architecture. */
    uint64_t known;                        /* Bit n: registers[n] was captured. */
    LAP_VEC(struct lap_saved_memory_piece) stack;
    const uint64_t *frames; /* In a scrubbed dump, a backtrace that stands in for the stack. */
    size_t frame_count;
    bool frames_cut;
    int32_t error;           /* Its errno; -1 if unknown. */
    uint64_t thread_pointer; /* 0 if unknown. */
    struct lap_thread_wait wait;
};

struct lap_module {
    const char *path;
    uint64_t start, end; /* start is where offset 0 of the file is mapped. */
    uint64_t bias;       /* Added to an address in the file to give the one in memory. */
    const uint8_t *build_id;
    size_t build_id_size;
    int64_t since_ns; /* Of the modules that cover an address, the latest by then is meant. */
    bool mapped;      /* Still there at the dump, as far as is known. */
};

struct lap_loss {
    int32_t tid;
    const char *what, *reason;
    uint64_t count;
};

struct lap_key_value {
    const char *key, *value;
};

/* One of the thread's rings has wrapped. From before this time it has only rare events. */
struct lap_complete {
    int32_t tid;
    int64_t from_ns;
};

struct lap_process {
    int32_t pid;
    const char *program, *executable, *hostname, *boot_id;
    enum lap_arch arch;
    int64_t start_ns, dump_ns;
    int64_t history_from_ns, history_until_ns; /* Its long history before and after; 0: none. */
    int64_t wall_offset_ns;                    /* Wall time is a time above plus this. */
    LAP_VEC(struct lap_cause) causes;          /* The first is why the dump was made. */
    LAP_VEC(struct lap_thread) threads;
    LAP_VEC(struct lap_module) modules;
    LAP_VEC(struct lap_loss) losses;
    LAP_VEC(struct lap_complete) completes;
    LAP_VEC(struct lap_saved_memory_piece) regions; /* Globals, TLS, and what pointers led to. */
    uint64_t zeros;                                 /* How much of them the dump only counted. */
    LAP_VEC(struct lap_key_value) annotations;      /* By key. */
    struct lap_pool pool;
};

/*
 * Fills a struct lap_own_NAME from such an event. Its strings and bytes are copied into the pool,
 * and are never NULL. False when out of memory.
 */
bool lap_own_read(const struct lap_event *event, enum lap_own id, struct lap_pool *pool,
                  void *values);

/* Reads the source to its end. Strings in the result are never NULL. */
int lap_process_read(struct lap_source *source, struct lap_process **out, struct lap_error *err);
void lap_process_free(struct lap_process *process);
LAP_DEFINE_AUTO(struct lap_process, lap_process_free)

static inline int64_t lap_process_wall_ns(const struct lap_process *process, int64_t time_ns)
{
    return (int64_t)((uint64_t)time_ns + (uint64_t)process->wall_offset_ns);
}

/*
 * The bits of a code address that may hold a signature. A dump does not state the kernel's address
 * size, but the stack and the libraries lie at the top of the address space.
 */
uint64_t lap_process_signature_bits(const struct lap_process *process);

/* As a time: the moment of the dump, when closed libraries no longer count. */
#define LAP_AT_DUMP INT64_MAX

/* The module that an address lay in at a time on the dump's clock; NULL if none. */
const struct lap_module *lap_process_module_at(const struct lap_process *process, uint64_t address,
                                               int64_t time_ns);

/* NULL if the thread was not alive at the dump. */
const struct lap_thread *lap_process_thread(const struct lap_process *process, int32_t tid);

/* False if the register was not captured. lap_arch_info() has the indexes. */
static inline bool lap_thread_register(const struct lap_thread *thread, unsigned index,
                                       uint64_t *value)
{
    *value = index < LAP_MAX_REGISTERS ? thread->registers[index] : 0;
    return index < LAP_MAX_REGISTERS && (thread->known >> index & 1);
}

/* The captured bytes from an address to the end of their piece; NULL if it was not captured. */
const uint8_t *lap_thread_memory(const struct lap_thread *thread, uint64_t address, size_t *size);

/* When the gap ends that a LAP_EVENT_LOSS event begins; its own time if it does not say. */
int64_t lap_loss_end_ns(const struct lap_event *event);

/* The same for all that is here: every stack, and the regions. */
const uint8_t *lap_process_memory(const struct lap_process *process, uint64_t address,
                                  size_t *size);

/* Gives the fields of a LAP_EVENT_LOSS event, with its strings copied. False when out of memory. */
bool lap_loss_of_event(const struct lap_event *event, struct lap_pool *pool, struct lap_loss *out);

#endif
