/*
 * The program's last words: what libc said before it aborted, the C++ exception that was in flight,
 * or the message of a Rust panic. For the last two, also the stack from which they were thrown.
 */
#include "arena/clock.h"
#include "base/macros.h"
#include "os/line.h"
#include "record/crash/signals.h"
#include "record/unwind/stack.h"

#include <dlfcn.h>

enum {
    PAGE = 4096,
    THROWS = 16,
    PANIC_SIZE = 1024,
    PANIC_LASTS_S = 5, /* After its last output, a panic is taken to have been caught. */
    MAX_BASE_DEPTH = 16,
};

struct place {
    uint64_t frames[LAP_MAX_THROW_FRAMES];
    size_t count;
};

/* glibc keeps the message of a failed assertion or a corrupt heap for those who read cores. */
struct abort_message {
    unsigned size;
    char text[];
};

/* Private to glibc, so it is linked to only in a static program, and otherwise looked up. */
extern struct abort_message *__abort_msg __attribute__((weak, visibility("hidden")));
static struct abort_message **abort_message;

/* The latest throws. An exception may be thrown again on another thread, or by a coroutine. */
static struct {
    const void *_Atomic exception;
    struct place place;
} throws[THROWS];
static _Atomic uint32_t throw_count;

static struct {
    _Atomic int32_t tid;
    uint64_t time_ns;
    char text[PANIC_SIZE];
    size_t size;
    struct place place;
} panic;

/* What a library such as DPDK has said as it gave up. The first thread to do so is heard. */
static struct {
    _Atomic int32_t tid;
    char text[LAP_MAX_WORDS];
} noted;

/* The Itanium C++ ABI's descriptions of types, which libstdc++ and libc++ share. */
struct type {
    const struct type *const *vtable;
    const char *name;
    union {
        const struct type *single_base;
        struct {
            unsigned flags, count;
            struct {
                const struct type *type;
                long offset_and_flags;
            } bases[];
        } multiple;
    };
};

/* Large enough to be returned through memory, as a std::exception_ptr is. */
struct exception_pointer {
    char *object, *unused[2];
};

extern const struct type *__cxa_current_exception_type(void) __attribute__((weak));
extern struct exception_pointer current_exception(void) __asm__("_ZSt17current_exceptionv")
    __attribute__((weak));

void lap_words_prepare(void)
{
    /* Through a variable, since a compiler takes the address of a hidden symbol to be non-null. */
    struct abort_message **volatile linked = &__abort_msg;

    abort_message = linked ? linked : dlsym(RTLD_DEFAULT, "__abort_msg");
    dlerror();
}

/* The text may be anywhere, or nowhere. It is given without the newline at its end. */
static void copy_text(char *out, size_t size, const char *text)
{
    size_t length = 0;

    for (; text && length + 1 < size; length++) {
        uintptr_t at = (uintptr_t)text + length;

        if ((!length || at % PAGE == 0) && !lap_memory_is_readable(at, 1))
            break;
        out[length] = *(const volatile char *)at;
        if (!out[length])
            break;
    }
    while (length && out[length - 1] == '\n')
        length--;
    out[length] = '\0';
}

void lap_words_note(const char *text)
{
    if (atomic_compare_exchange_strong(&noted.tid, &(int32_t){0}, lap_gettid()))
        copy_text(noted.text, sizeof noted.text, text);
}

bool lap_words_were_noted(void)
{
    return noted.tid == lap_gettid();
}

uint64_t lap_words_of_abort(char *buffer, size_t size)
{
    uintptr_t message = abort_message ? (uintptr_t)*abort_message : 0;
    uintptr_t text = message ? message + offsetof(struct abort_message, text) : 0;

    copy_text(buffer, size, (const char *)text);
    return text;
}

static void note_place(struct place *place, const struct lap_unwind_start *wrapper)
{
    uint64_t frames[1 + LAP_MAX_THROW_FRAMES];
    unsigned flags;
    size_t count = lap_unwind(wrapper, false, frames, LAP_COUNT(frames), &flags);

    place->count = count ? count - 1 : 0;
    lap_copy_unchecked(place->frames, frames + 1, place->count * sizeof *frames);
}

void lap_words_note_throw(const void *exception, const struct lap_unwind_start *wrapper)
{
    size_t slot = THROWS;

    /* The allocator gives a busy thread the same address each time, so it displaces no other. */
    for (size_t i = 0; i < THROWS && slot == THROWS; i++)
        if (atomic_load_explicit(&throws[i].exception, memory_order_relaxed) == exception)
            slot = i;
    if (slot == THROWS)
        slot = atomic_fetch_add_explicit(&throw_count, 1, memory_order_relaxed) % THROWS;
    throws[slot].exception = NULL;
    note_place(&throws[slot].place, wrapper);
    throws[slot].exception = exception;
}

/* The next one at that address may be thrown where we do not see it. */
void lap_words_forget_throw(const void *exception)
{
    for (size_t i = 0; i < THROWS; i++)
        if (atomic_load_explicit(&throws[i].exception, memory_order_relaxed) == exception)
            throws[i].place.count = 0;
}

void lap_words_note_rust(const char *text, size_t size, const struct lap_unwind_start *wrapper)
{
    static const char opening[] = "thread '";
    size_t blank = size && *text == '\n';
    int32_t self = lap_gettid();

    if (size - blank >= sizeof opening - 1 &&
        memcmp(text + blank, opening, sizeof opening - 1) == 0) {
        /* A panic that cannot unwind is announced as a second one, and the first says why. */
        if (lap_words_have_panic() && memmem(text, size, "core/src/panicking.rs", 21))
            return;
        text += blank;
        size -= blank;
        panic.tid = self;
        panic.size = 0;
        note_place(&panic.place, wrapper);
    }
    if (panic.tid != self)
        return;

    size_t used = LAP_MIN(panic.size, PANIC_SIZE - 1), added = LAP_MIN(size, PANIC_SIZE - 1 - used);
    memcpy(panic.text + used, text, added);
    panic.text[used + added] = '\0';
    panic.size = used + added;
    panic.time_ns = lap_clock_ns(CLOCK_MONOTONIC);
}

bool lap_words_have_panic(void)
{
    return panic.tid == lap_gettid() && strstr(panic.text, " panicked at ") &&
           lap_clock_ns(CLOCK_MONOTONIC) - panic.time_ns < PANIC_LASTS_S * LAP_NS_PER_S;
}

void lap_words_forget_panic(void)
{
    atomic_compare_exchange_strong(&panic.tid, &(int32_t){lap_gettid()}, 0);
}

static void take_place(const struct place *place, struct lap_words *out)
{
    out->thrown_count = LAP_MIN(place->count, LAP_MAX_THROW_FRAMES);
    memcpy(out->thrown_at, place->frames, sizeof out->thrown_at);
}

static void gather_panic(struct lap_words *out)
{
    static const char *const epilogues[] = {"\nnote: run with `RUST_BACKTRACE",
                                            "\nstack backtrace:"};

    copy_text(out->message, sizeof out->message, panic.text);
    for (size_t i = 0; i < LAP_COUNT(epilogues); i++) {
        char *epilogue = strstr(out->message, epilogues[i]);

        if (epilogue)
            *epilogue = '\0';
    }
    take_place(&panic.place, out);
}

/* The part of an object that is a std::exception, or NULL. */
static char *find_standard_base(const struct type *type, char *object, int depth)
{
    const char *kind = type->vtable[-1]->name;

    if (strcmp(type->name, "St9exception") == 0)
        return object;
    if (depth == MAX_BASE_DEPTH)
        return NULL;
    if (strstr(kind, "__si_class_type_info"))
        return find_standard_base(type->single_base, object, depth + 1);
    for (unsigned i = 0; strstr(kind, "__vmi_class_type_info") && i < type->multiple.count; i++) {
        long flags = type->multiple.bases[i].offset_and_flags, offset = flags >> 8;

        /* A virtual base's offset is in the object's vtable. */
        if (flags & 1)
            memcpy(&offset, *(char **)(void *)object + offset, sizeof offset);

        char *base = find_standard_base(type->multiple.bases[i].type, object + offset, depth + 1);
        if (base)
            return base;
    }
    return NULL;
}

static void gather_exception(const struct type *type, struct lap_words *out)
{
    typedef const char *what_function(const void *);
    enum {
        WHAT_SLOT = 2 /* In the vtable, after the two destructors. */
    };
    char *object = current_exception ? current_exception().object : NULL;
    char *base = object ? find_standard_base(type, object, 0) : NULL;
    const char *text = NULL;

    /* A star marks a type that is local to its file. */
    LAP_FORMAT(out->exception_type, "%s", type->name + (*type->name == '*'));
    if (base)
        text = (*(what_function ***)(void *)base)[WHAT_SLOT](base);
    else if (object && strcmp(type->name, "PKc") == 0)
        text = *(const char **)(void *)object;
    copy_text(out->message, sizeof out->message, text);
    out->address = (uintptr_t)text;
    for (size_t i = 0; object && i < THROWS; i++)
        if (throws[i].exception == object)
            take_place(&throws[i].place, out);
}

void lap_words_gather(struct lap_words *out)
{
    out->exception_type[0] = '\0';
    out->thrown_count = 0;
    out->address = lap_words_of_abort(out->message, sizeof out->message);
    if (!out->message[0] && lap_words_were_noted())
        copy_text(out->message, sizeof out->message, noted.text);
    if (out->message[0])
        return;

    const struct type *type = __cxa_current_exception_type ? __cxa_current_exception_type() : NULL;
    if (type)
        gather_exception(type, out);
    else if (lap_words_have_panic())
        gather_panic(out);
}
