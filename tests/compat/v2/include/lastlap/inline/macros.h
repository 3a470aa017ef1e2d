/*
 * Part of <lastlap.h>, not an interface: what its macros expand to.
 *
 * A field macro gives the tuple (type, name, C type, value), which an event visits once to describe
 * the field and again to record it. Each value has a variable of its own, so that it stays in
 * registers unless the event takes the slow path.
 */
#ifndef LASTLAP_INLINE_MACROS_H
#define LASTLAP_INLINE_MACROS_H

#ifdef __cplusplus
#include <lastlap/inline/arguments_cxx.h>
#else
#include <lastlap/inline/arguments.h>
#endif

#define LAP_JOIN_(a, b, c) LAP_JOIN_NOW_(a, b, c)
#define LAP_JOIN_NOW_(a, b, c) a##b##c
#define LAP_FIRST_(first, ...) first

/* Applies m(number, argument) to each argument but the first. */
/* clang-format off */
#define LAP_EACH_(m, ...) LAP_JOIN_(LAP_EACH_, LAP_COUNT_(__VA_ARGS__), _)(m, __VA_ARGS__)
/* Counts those arguments. From 18 to 32 it says 99. */
#define LAP_COUNT_(...)                                                                            \
    LAP_PICK_(__VA_ARGS__, 99, 99, 99, 99, 99, 99, 99, 99, 99, 99, 99, 99, 99, 99, 99, 17, 16, 15, \
              14, 13, 12, 11, 10, 9, 8, 7, 6, 5, 4, 3, 2, 1, 0, ~)
#define LAP_PICK_(first, a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p, A, B, C, D, E, F, G, H,   \
                  I, J, K, L, M, N, O, P, count, ...) count
#define LAP_EACH_99_(m, ...)
#define LAP_EACH_0_(m, first)
#define LAP_EACH_1_(m, first, x) m(1, x)
#define LAP_EACH_2_(m, first, x, ...) m(2, x) LAP_EACH_1_(m, first, __VA_ARGS__)
#define LAP_EACH_3_(m, first, x, ...) m(3, x) LAP_EACH_2_(m, first, __VA_ARGS__)
#define LAP_EACH_4_(m, first, x, ...) m(4, x) LAP_EACH_3_(m, first, __VA_ARGS__)
#define LAP_EACH_5_(m, first, x, ...) m(5, x) LAP_EACH_4_(m, first, __VA_ARGS__)
#define LAP_EACH_6_(m, first, x, ...) m(6, x) LAP_EACH_5_(m, first, __VA_ARGS__)
#define LAP_EACH_7_(m, first, x, ...) m(7, x) LAP_EACH_6_(m, first, __VA_ARGS__)
#define LAP_EACH_8_(m, first, x, ...) m(8, x) LAP_EACH_7_(m, first, __VA_ARGS__)
#define LAP_EACH_9_(m, first, x, ...) m(9, x) LAP_EACH_8_(m, first, __VA_ARGS__)
#define LAP_EACH_10_(m, first, x, ...) m(10, x) LAP_EACH_9_(m, first, __VA_ARGS__)
#define LAP_EACH_11_(m, first, x, ...) m(11, x) LAP_EACH_10_(m, first, __VA_ARGS__)
#define LAP_EACH_12_(m, first, x, ...) m(12, x) LAP_EACH_11_(m, first, __VA_ARGS__)
#define LAP_EACH_13_(m, first, x, ...) m(13, x) LAP_EACH_12_(m, first, __VA_ARGS__)
#define LAP_EACH_14_(m, first, x, ...) m(14, x) LAP_EACH_13_(m, first, __VA_ARGS__)
#define LAP_EACH_15_(m, first, x, ...) m(15, x) LAP_EACH_14_(m, first, __VA_ARGS__)
#define LAP_EACH_16_(m, first, x, ...) m(16, x) LAP_EACH_15_(m, first, __VA_ARGS__)
#define LAP_EACH_17_(m, first, x, ...) m(17, x) LAP_EACH_16_(m, first, __VA_ARGS__)
/* clang-format on */

#define LAP_INTEGER_(type, name, ...)                                                              \
    (type, name, "", lap_integer_(LAP_NUMBER_(uint64_t, __VA_ARGS__)))
#define LAP_TYPE_OF_(type, name, c_type, ...) (type)
#define LAP_VALUE_OF_(type, name, c_type, ...) __VA_ARGS__
#define LAP_DESCRIPTION_OF_(type, name, c_type, ...) {type, "" name, c_type},

/* Misuse fails one assertion. What is not a tuple is replaced by one, so no other error follows. */
#define LAP_SECOND_(first, second, ...) second
#define LAP_SECOND_OF_(...) LAP_SECOND_(__VA_ARGS__)
#define LAP_IS_TUPLE_(x) LAP_SECOND_OF_(LAP_PROBE_ x, 0, ~)
#define LAP_PROBE_(...) ~, 1
#define LAP_TUPLE_0_(x) LAP_U8("", 0)
#define LAP_TUPLE_1_(x) x
#define LAP_AS_TUPLE_(n, x) , LAP_JOIN_(LAP_TUPLE_, LAP_IS_TUPLE_(x), _)(x)
#define LAP_ALL_TUPLES_(n, x) &&LAP_IS_TUPLE_(x)
#define LAP_VERIFY_(most, ...)                                                                     \
    LAP_REQUIRE_(LAP_IS_ARRAY_(LAP_FIRST_(__VA_ARGS__, ~)),                                        \
                 "lastlap: the name of an event must be a string literal, or __func__");           \
    LAP_REQUIRE_(LAP_COUNT_(__VA_ARGS__) <= (most),                                                \
                 "lastlap: an event takes at most 16 fields; LAP_EXTRA adds more");                \
    LAP_REQUIRE_(1 LAP_EACH_(LAP_ALL_TUPLES_, __VA_ARGS__),                                        \
                 "lastlap: each value needs a field macro, such as LAP_U32(name, value)")
#define LAP_CHECKED_(most, kind, format, ...)                                                      \
    do {                                                                                           \
        LAP_VERIFY_(most, __VA_ARGS__);                                                            \
        LAP_SITE_OF_(kind, format,                                                                 \
                     LAP_FIRST_(__VA_ARGS__, ~) LAP_EACH_(LAP_AS_TUPLE_, __VA_ARGS__));            \
    } while (0)
#define LAP_SITE_OF_(...) LAP_SITE_(__VA_ARGS__)
#define LAP_EVENT_(kind, ...) LAP_CHECKED_(16, kind, "", __VA_ARGS__)

/* An event with a first field that pairs it. The other arguments start with that field's value. */
#define LAP_PASS_(n, x) , x
#define LAP_KEYED_(kind, name, key, ...)                                                           \
    LAP_KEYED_NOW_(kind, name, key(LAP_FIRST_(__VA_ARGS__, ~)) LAP_EACH_(LAP_PASS_, __VA_ARGS__))
#define LAP_KEYED_NOW_(kind, ...) LAP_CHECKED_(17, kind, "", __VA_ARGS__)
#define LAP_SPAN_ID_(id) LAP_U64("span_id", id)
#define LAP_SPAN_START_(ns) LAP_I64("span_start_ns", ns)

#define LAP_TRACE_EACH_(name, index, ...)                                                          \
    do {                                                                                           \
        LAP_VERIFY_EACH_(name LAP_EACH_(LAP_PASS_, __VA_ARGS__));                                  \
        LAP_LOOP_OF_(index, LAP_FIRST_(__VA_ARGS__, ~),                                            \
                     name LAP_EACH_(LAP_AS_TUPLE_, __VA_ARGS__));                                  \
    } while (0)
#define LAP_VERIFY_EACH_(...) LAP_VERIFY_(16, __VA_ARGS__)
#define LAP_LOOP_OF_(...) LAP_LOOP_(__VA_ARGS__)

__attribute__((format(printf, 1, 2), unused)) static inline void
lap_check_format_(const char *format, ...)
{
    (void)format;
}

#define LAP_AS_FIELD_(n, x) , (LAP_ARGUMENT_TYPE_(x), #x, "", LAP_ARGUMENT_VALUE_(x))
#define LAP_AS_CHECKED_(n, x) , LAP_AS_PRINTED_(x)
#define LAP_FORMATTED_(...) LAP_CHECKED_(16, LAP_KIND_POINT_, __VA_ARGS__)
#define LAP_PRINTF_(name, ...)                                                                     \
    do {                                                                                           \
        if (0)                                                                                     \
            lap_check_format_(LAP_FIRST_(__VA_ARGS__, ~) LAP_EACH_(LAP_AS_CHECKED_, __VA_ARGS__)); \
        LAP_FORMATTED_("" LAP_FIRST_(__VA_ARGS__, ~), name LAP_EACH_(LAP_AS_FIELD_, __VA_ARGS__)); \
    } while (0)

/* Lets a macro that gives several fields, such as LAP_MBUF, evaluate its argument once. */
#define LAP_SHARED_ __attribute__((unused)) const void *lap_shared_

#ifdef LAP_DISABLE

#define LAP_MENTION_(n, field) (void)LAP_VALUE_OF_ field;
#define LAP_SITE_(kind, format, ...)                                                               \
    if (0) {                                                                                       \
        LAP_SHARED_;                                                                               \
        LAP_EACH_(LAP_MENTION_, __VA_ARGS__)                                                       \
    }                                                                                              \
    (void)0
#define LAP_LOOP_(index, count, ...)                                                               \
    __attribute__((unused)) const __typeof__((count) + 0) index = 0 ? (count) + 0 : 0;             \
    LAP_SITE_(0, "", __VA_ARGS__)
#define LAP_SPAN_(number, ...) LAP_BEGIN(__VA_ARGS__)

#include <lastlap/inline/disabled.h>

#else

#include <lastlap/inline/writer.h>

#define LAP_DESCRIBE_(n, field) LAP_DESCRIPTION_OF_ field
#define LAP_DECLARE_(n, field) struct lap_value_ lap_value_##n##_;
#define LAP_EVALUATE_(n, field) (void)(lap_value_##n##_ = LAP_VALUE_OF_ field),
#define LAP_ANY_BACKTRACE_(n, field) || LAP_TYPE_OF_ field == LAP_FIELD_BACKTRACE_
#define LAP_ANY_STRING_(n, field) || LAP_TYPE_OF_ field == LAP_FIELD_STR_
#define LAP_MEASURE_(n, field) lap_size_ += lap_measure_(LAP_TYPE_OF_ field, &lap_value_##n##_);
/* Called from an inline function, lap_backtrace_() would show that as a frame. */
#define LAP_STORE_(n, field)                                                                       \
    lap_at_ = LAP_TYPE_OF_ field == LAP_FIELD_BACKTRACE_                                           \
                  ? lap_pass_frames_(lap_at_, lap_backtrace_(lap_at_, lap_spare_), &lap_spare_)    \
                  : lap_store_(lap_at_, LAP_TYPE_OF_ field, &lap_value_##n##_);
#define LAP_LIST_(n, field) lap_pass_(lap_next_++, LAP_TYPE_OF_ field, &lap_value_##n##_);

#define LAP_DEFINE_SITE_(site, kind, name, format, fields)                                         \
    static struct lap_site_ site = {                                                               \
        &lap_unregistered_, LAP_SITE_VERSION_, kind, 0, LAP_NAME_(name), format, fields}

/* A string is measured only for an inline site: a format may say that it is not one. */
#define LAP_WRITE_(open, commit, kind, ...)                                                        \
    do {                                                                                           \
        const int lap_has_string_ = 0 LAP_EACH_(LAP_ANY_STRING_, __VA_ARGS__);                     \
        if (!lap_has_string_ || lap_is_inline_(kind, lap_on_)) {                                   \
            size_t lap_size_ = 0;                                                                  \
            LAP_EACH_(LAP_MEASURE_, __VA_ARGS__)                                                   \
            if (__builtin_expect(open(&lap_record_, &lap_this_site_, lap_on_, kind, lap_size_),    \
                                 1)) {                                                             \
                const int lap_grows_ = 0 LAP_EACH_(LAP_ANY_BACKTRACE_, __VA_ARGS__);               \
                unsigned char *lap_at_ = lap_record_.fields;                                       \
                ptrdiff_t lap_spare_ = lap_grows_ ? lap_spare_room_(&lap_record_) : 0;             \
                LAP_EACH_(LAP_STORE_, __VA_ARGS__)                                                 \
                if (!lap_grows_ || lap_resize_(&lap_record_, lap_at_, lap_spare_)) {               \
                    commit(&lap_record_);                                                          \
                    break;                                                                         \
                }                                                                                  \
            }                                                                                      \
        }                                                                                          \
        struct lap_value_ lap_values_[LAP_COUNT_(__VA_ARGS__) + 1], *lap_next_ = lap_values_;      \
        LAP_EACH_(LAP_LIST_, __VA_ARGS__)                                                          \
        lap_next_->bits = 0;                                                                       \
        LAP_EMIT_(&lap_this_site_, lap_values_, lap_frame_());                                     \
        /* Not a tail call: a backtrace starts in this function. */                                \
        __asm__ volatile("");                                                                      \
    } while (0)

#define LAP_LOAD_SITE_(kind, format, ...)                                                          \
    static const struct lap_site_field_ lap_fields_[] = {                                          \
        LAP_EACH_(LAP_DESCRIBE_, __VA_ARGS__){0, "", ""}};                                         \
    LAP_DEFINE_SITE_(lap_this_site_, kind, LAP_FIRST_(__VA_ARGS__, ~), format, lap_fields_);       \
    uint32_t lap_on_ = lap_word_(&lap_this_site_)

/* Evaluating and writing are one expression, so that a C++ temporary lives until it is copied. */
#define LAP_RECORD_(open, commit, kind, ...)                                                       \
    LAP_SHARED_;                                                                                   \
    LAP_EACH_(LAP_DECLARE_, __VA_ARGS__)                                                           \
    LAP_EACH_(LAP_EVALUATE_, __VA_ARGS__)                                                          \
    __extension__({ LAP_WRITE_(open, commit, kind, __VA_ARGS__); })

#define LAP_SITE_(kind, format, ...)                                                               \
    LAP_LOAD_SITE_(kind, format, __VA_ARGS__);                                                     \
    if (lap_on_) {                                                                                 \
        struct lap_draft_ lap_record_;                                                             \
        LAP_RECORD_(LAP_OPEN_OWN_, lap_commit_, kind, __VA_ARGS__);                                \
    }                                                                                              \
    (void)0

/* Each event is committed before the next one's fields are evaluated, which may crash or trace. */
#define LAP_LOOP_(index, count, ...)                                                               \
    LAP_LOAD_SITE_(LAP_KIND_BURST_, "", __VA_ARGS__);                                              \
    if (lap_on_) {                                                                                 \
        const __typeof__((count) + 0) lap_count_ = (count);                                        \
        if (lap_count_ > 0)                                                                        \
            lap_read_clock_();                                                                     \
        __attribute__((cleanup(lap_end_batch_))) struct lap_draft_ lap_record_ = lap_new_batch_(); \
        for (__typeof__((count) + 0) index = 0; index < lap_count_; index++) {                     \
            LAP_RECORD_(lap_open_in_batch_, lap_commit_in_batch_, LAP_KIND_BURST_, __VA_ARGS__);   \
        }                                                                                          \
    }                                                                                              \
    (void)0

#define LAP_SCOPE_(variable) LAP_PTR("lastlap_scope", &(variable))
#define LAP_SPAN_(number, ...)                                                                     \
    LAP_SCOPED_SPAN_(LAP_JOIN_(lap_end_, number, _), LAP_JOIN_(lap_span_, number, _),              \
                     LAP_FIRST_(__VA_ARGS__, ~), __VA_ARGS__)
#define LAP_SCOPED_SPAN_(end, variable, name, ...)                                                 \
    LAP_DEFINE_SITE_(end, LAP_KIND_END_, name, "", lap_scope_fields_);                             \
    __attribute__((cleanup(lap_end_span_), unused)) struct lap_site_ *const variable = &end;       \
    LAP_KEYED_NOW_(LAP_KIND_BEGIN_, name, LAP_SCOPE_(variable) LAP_EACH_(LAP_PASS_, __VA_ARGS__))

#endif

#endif
