/*
 * The recorder's own events, lastlap.NAME.
 *
 * The list below is their only definition. From it come LAP_OWN_NAME, a struct lap_own_NAME with a
 * member for each field, and the description by which such a struct is declared, written, read back
 * and scrubbed. Add a field at its event's end: readers take one that is missing for zero or empty.
 */
#ifndef LAP_FORMAT_OWN_H
#define LAP_FORMAT_OWN_H

#include "format/types.h"

#define LAP_OWN_PREFIX "lastlap."

/*
 * A field is PUBLIC, or PRIVATE if it may hold the contents of the process's memory: scrubbing then
 * makes it zero or empty. lastlap.registers goes on with a field for each register.
 */
/* clang-format off */
#define LAP_OWN_EVENTS(EVENT, PUBLIC, PRIVATE)                                                     \
    EVENT(PROCESS, process,                                                                        \
          PUBLIC(STRING, program)                                                                  \
          PUBLIC(STRING, executable)                                                               \
          PUBLIC(STRING, hostname)                                                                 \
          PUBLIC(STRING, boot_id)                                                                  \
          PUBLIC(STRING, arch)                                                                     \
          PUBLIC(U64, start_ns))                                                                   \
    EVENT(CAUSE, cause,                                                                            \
          PUBLIC(STRING, kind)                                                                     \
          PUBLIC(STRING, reason)                                                                   \
          PUBLIC(I32, signal)                                                                      \
          PUBLIC(I32, code)                                                                        \
          PUBLIC(I32, sender)                                                                      \
          PUBLIC(X64, address)                                                                     \
          PUBLIC(U64, duration_ns)                                                                 \
          PUBLIC(U64, limit_ns)                                                                    \
          PRIVATE(STRING, message)                                                                 \
          PUBLIC(STRING, exception_type)                                                           \
          PUBLIC(BACKTRACE, thrown_at))                                                            \
    EVENT(ANNOTATION, annotation,                                                                  \
          PUBLIC(STRING, key)                                                                      \
          PUBLIC(STRING, value))                                                                   \
    EVENT(MODULE, module,                                                                          \
          PUBLIC(STRING, path)                                                                     \
          PUBLIC(X64, start)                                                                       \
          PUBLIC(X64, end)                                                                         \
          PUBLIC(X64, bias)                                                                        \
          PUBLIC(U64, since_ns)                                                                    \
          PUBLIC(BOOL, mapped)                                                                     \
          PUBLIC(BYTES, build_id))                                                                 \
    EVENT(THREAD, thread, )                                                                        \
    EVENT(REGISTERS, registers,                                                                    \
          PUBLIC(X64, known))                                                                      \
    EVENT(STACK, stack,                                                                            \
          PUBLIC(X64, address)                                                                     \
          PRIVATE(BYTES, memory))                                                                  \
    EVENT(LOST, lost,                                                                              \
          PUBLIC(STRING, what)                                                                     \
          PUBLIC(U64, count)                                                                       \
          PUBLIC(STRING, reason))                                                                  \
    EVENT(COMPLETE, complete,                                                                      \
          PUBLIC(U64, from_ns))                                                                    \
    EVENT(TLS, tls,                                                                                \
          PRIVATE(X64, pointer)                                                                    \
          PRIVATE(I32, error))                                                                     \
    EVENT(REGION, region,                                                                          \
          PRIVATE(STRING, what)                                                                    \
          PRIVATE(X64, address)                                                                    \
          PRIVATE(BYTES, memory)                                                                   \
          PRIVATE(U64, zeros))                                                                     \
    EVENT(WAIT, wait,                                                                              \
          PUBLIC(STRING, kind)                                                                     \
          PUBLIC(X64, lock)                                                                        \
          PUBLIC(I32, owner))                                                                      \
    EVENT(FRAMES, frames,                                                                          \
          PUBLIC(BACKTRACE, frames))
/* clang-format on */

struct lap_own_bytes {
    const uint8_t *data;
    size_t size;
};

struct lap_own_backtrace {
    const uint64_t *frames;
    size_t depth;
    bool cut;
};

/* The C type of each stored type that these events may use. A NULL string is written as empty. */
typedef const char *lap_own_STRING;
typedef bool lap_own_BOOL;
typedef int32_t lap_own_I32;
typedef uint32_t lap_own_U32;
typedef int64_t lap_own_I64;
typedef uint64_t lap_own_U64, lap_own_X64;
typedef struct lap_own_bytes lap_own_BYTES;
typedef struct lap_own_backtrace lap_own_BACKTRACE;

/* These are also their ids in a dump that this release writes. Readers go by names. */
enum lap_own {
#define LAP_OWN_ID(ID, name, fields) LAP_OWN_##ID,
    LAP_OWN_EVENTS(LAP_OWN_ID, , ) LAP_OWN_COUNT
};

/* Each starts with `tid`: the thread that the event is about, or -1. It is stored in the packet. */
#define LAP_OWN_MEMBER(type, name) lap_own_##type name;
#define LAP_OWN_STRUCT(ID, name, members)                                                          \
    struct lap_own_##name {                                                                        \
        int32_t tid;                                                                               \
        members                                                                                    \
    };
LAP_OWN_EVENTS(LAP_OWN_STRUCT, LAP_OWN_MEMBER, LAP_OWN_MEMBER)

struct lap_own_field {
    const char *name; /* NULL ends the list. */
    enum lap_stored type;
    size_t offset; /* In the event's struct. */
    bool is_public;
};

struct lap_own_class {
    const char *name;
    const struct lap_own_field *fields;
};

#define LAP_OWN_PUBLIC(type, name) {#name, LAP_STORED_##type, offsetof(values, name), true},
#define LAP_OWN_PRIVATE(type, name) {#name, LAP_STORED_##type, offsetof(values, name), false},
/* NOLINTBEGIN(bugprone-macro-parentheses): `rows` is a list of initialisers. */
#define LAP_OWN_CLASS(ID, name, rows)                                                              \
    case LAP_OWN_##ID: {                                                                           \
        typedef struct lap_own_##name values __attribute__((unused));                              \
        static const struct lap_own_field fields[] = {rows{0}};                                    \
        return (struct lap_own_class){LAP_OWN_PREFIX #name, fields};                               \
    }

/* NOLINTEND(bugprone-macro-parentheses) */

/* For LAP_OWN_COUNT, which stands for an event of a later release, a class with no fields. */
static inline struct lap_own_class lap_own_class(enum lap_own id)
{
    static const struct lap_own_field none[] = {{0}};

    switch (id) {
        LAP_OWN_EVENTS(LAP_OWN_CLASS, LAP_OWN_PUBLIC, LAP_OWN_PRIVATE)
    default:
        return (struct lap_own_class){"", none};
    }
}

/* LAP_OWN_COUNT if there is none of that name. */
static inline enum lap_own lap_own_named(const char *name)
{
    enum lap_own id = 0;

    while (id < LAP_OWN_COUNT && strcmp(name, lap_own_class(id).name) != 0)
        id++;
    return id;
}

typedef void lap_own_sink(void *context, const void *data, size_t size);

/* Passes the stored form of a struct lap_own_NAME to `put`, piece by piece. */
static inline void lap_own_encode(enum lap_own id, const void *values, lap_own_sink *put,
                                  void *context)
{
    for (const struct lap_own_field *field = lap_own_class(id).fields; field->name; field++) {
        const void *value = (const char *)values + field->offset;

        if (field->type == LAP_STORED_STRING) {
            const char *text = *(const char *const *)value;

            put(context, text ? text : "", text ? strlen(text) + 1 : 1);
        } else if (field->type == LAP_STORED_BYTES) {
            const struct lap_own_bytes *bytes = value;

            put(context, &(uint64_t){bytes->size}, sizeof(uint64_t));
            put(context, &(uint32_t){(uint32_t)bytes->size}, sizeof(uint32_t));
            put(context, bytes->data, bytes->size);
        } else if (field->type == LAP_STORED_BACKTRACE) {
            const struct lap_own_backtrace *backtrace = value;

            put(context, &backtrace->cut, sizeof(uint8_t));
            put(context, &(uint16_t){(uint16_t)backtrace->depth}, sizeof(uint16_t));
            put(context, backtrace->frames, backtrace->depth * sizeof(uint64_t));
        } else {
            put(context, value, lap_stored_types[field->type].size);
        }
    }
}

#endif
