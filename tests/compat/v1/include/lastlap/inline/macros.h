/*
 * Part of <lastlap.h>, not an interface: what its macros expand to.
 *
 * A field macro gives the tuple (type, name, C type, value), which an event visits once to describe
 * the field and again to record it. Each value has a variable of its own, so that it stays in
 * registers unless the event takes the slow path.
 */
#ifndef LASTLAP_INLINE_MACROS_H
#define LASTLAP_INLINE_MACROS_H

#include <lastlap/inline/fields.h>

#define LAP_JOIN_(a, b, c) LAP_JOIN_NOW_(a, b, c)
#define LAP_JOIN_NOW_(a, b, c) a##b##c
#define LAP_FIRST_(first, ...) first

/* Applies m(number, argument) to each argument but the first. */
/* clang-format off */
#define LAP_EACH_(m, ...) LAP_JOIN_(LAP_EACH_, LAP_COUNT_(__VA_ARGS__), _)(m, __VA_ARGS__)
#define LAP_COUNT_(...)                                                                            \
    LAP_PICK_(__VA_ARGS__, TAKES_AT_MOST_16_FIELDS, 16, 15, 14, 13, 12, 11, 10, 9, 8, 7, 6, 5, 4,  \
              3, 2, 1, 0, ~)
#define LAP_PICK_(first, a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p, q, count, ...) count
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
/* clang-format on */

#define LAP_INTEGER_(type, name, ...)                                                              \
    (type, name, "", lap_integer_(LAP_CAST_(uint64_t, __VA_ARGS__)))
#define LAP_TYPE_OF_(type, name, c_type, ...) (type)
#define LAP_VALUE_OF_(type, name, c_type, ...) __VA_ARGS__
#define LAP_DESCRIPTION_OF_(type, name, c_type, ...) {type, "" name, c_type},

/* The types of LAP_REF_AS's pointer and of LAP_PRINTF's arguments. */
#ifdef __cplusplus

#include <type_traits>

#define LAP_POINTER_TO_(type, pointer) static_cast<std::add_cv_t<type> *>(pointer)

extern "C++" {
template <class T> constexpr int lap_type_of_()
{
    if constexpr (std::is_same_v<T, char *> || std::is_same_v<T, const char *>)
        return LAP_FIELD_STR_;
    else if constexpr (std::is_floating_point_v<T>)
        return LAP_FIELD_F64_;
    else if constexpr (std::is_pointer_v<T> || std::is_null_pointer_v<T>)
        return LAP_FIELD_PTR_;
    else if constexpr (sizeof(T) < sizeof(int))
        return LAP_FIELD_I32_;
    else if constexpr (std::is_unsigned_v<T>)
        return sizeof(T) == 4 ? LAP_FIELD_U32_ : LAP_FIELD_U64_;
    else
        return sizeof(T) == 4 ? LAP_FIELD_I32_ : LAP_FIELD_I64_;
}

template <class T> LAP_INLINE_ lap_value_ lap_argument_(T argument)
{
    if constexpr (lap_type_of_<T>() == LAP_FIELD_STR_)
        return lap_string_(argument);
    else if constexpr (lap_type_of_<T>() == LAP_FIELD_F64_)
        return lap_real_(double(argument));
    else
        return lap_integer_(uint64_t(argument));
}
}

#define LAP_ARGUMENT_TYPE_(x) lap_type_of_<std::decay_t<decltype(x)>>()
#define LAP_ARGUMENT_VALUE_(x) lap_argument_(x)

#else

/* Pointers to two different types meet as a plain void *, which is not offered. */
#define LAP_POINTER_TO_(type, pointer)                                                             \
    _Generic(1 ? (pointer) : (const volatile __typeof__(type) *)1,                                 \
             const volatile __typeof__(type) *: (pointer), const volatile void *: (pointer))

LAP_INLINE_ struct lap_value_ lap_signed_(long long number)
{
    return lap_integer_((uint64_t)number);
}

LAP_INLINE_ struct lap_value_ lap_long_real_(long double real)
{
    return lap_real_((double)real);
}

LAP_INLINE_ struct lap_value_ lap_pointer_(const volatile void *pointer)
{
    return lap_integer_((uintptr_t)pointer);
}

/* The conditional promotes the argument, as a call to printf would. */
/* clang-format off */
#define LAP_ARGUMENT_TYPE_(x)                                                                      \
    _Generic(1 ? (x) : 0, int: LAP_FIELD_I32_, unsigned: LAP_FIELD_U32_, long: LAP_FIELD_I64_,     \
             unsigned long: LAP_FIELD_U64_, long long: LAP_FIELD_I64_,                             \
             unsigned long long: LAP_FIELD_U64_, float: LAP_FIELD_F64_, double: LAP_FIELD_F64_,    \
             long double: LAP_FIELD_F64_, char *: LAP_FIELD_STR_, const char *: LAP_FIELD_STR_,    \
             default: LAP_FIELD_PTR_)
#define LAP_ARGUMENT_VALUE_(x)                                                                     \
    _Generic(1 ? (x) : 0, int: lap_signed_, unsigned: lap_integer_, long: lap_signed_,             \
             unsigned long: lap_integer_, long long: lap_signed_,                                  \
             unsigned long long: lap_integer_, float: lap_real_, double: lap_real_,                \
             long double: lap_long_real_, char *: lap_string_, const char *: lap_string_,          \
             default: lap_pointer_)(x)
/* clang-format on */

#endif

#define LAP_AS_FIELD_(n, x) , (LAP_ARGUMENT_TYPE_(x), #x, "", LAP_ARGUMENT_VALUE_(x))

__attribute__((format(printf, 1, 2), unused)) static inline void
lap_check_format_(const char *format, ...)
{
    (void)format;
}

/* Lets a macro that gives several fields, such as LAP_MBUF, evaluate its argument once. */
#define LAP_SHARED_ __attribute__((unused)) const void *lap_shared_

#define LAP_EVENT_(kind, ...) LAP_SITE_(kind, "", __VA_ARGS__)
#define LAP_FORMATTED_(...) LAP_SITE_(LAP_KIND_POINT_, __VA_ARGS__)
#define LAP_PRINTF_(name, ...)                                                                     \
    do {                                                                                           \
        if (0)                                                                                     \
            lap_check_format_(__VA_ARGS__);                                                        \
        LAP_FORMATTED_("" LAP_FIRST_(__VA_ARGS__, ~), name LAP_EACH_(LAP_AS_FIELD_, __VA_ARGS__)); \
    } while (0)

#ifdef LAP_DISABLE

#define LAP_MENTION_(n, field) (void)LAP_VALUE_OF_ field;
#define LAP_SITE_(kind, format, ...)                                                               \
    do {                                                                                           \
        if (0) {                                                                                   \
            LAP_SHARED_;                                                                           \
            LAP_EACH_(LAP_MENTION_, __VA_ARGS__)                                                   \
        }                                                                                          \
    } while (0)
#define LAP_SPAN_(number, ...) LAP_BEGIN(__VA_ARGS__)

#include <lastlap/inline/disabled.h>

#else

#include <lastlap/inline/writer.h>

#define LAP_DESCRIBE_(n, field) LAP_DESCRIPTION_OF_ field
#define LAP_DECLARE_(n, field) struct lap_value_ lap_value_##n##_;
#define LAP_EVALUATE_(n, field) (void)(lap_value_##n##_ = LAP_VALUE_OF_ field),
#define LAP_ANY_BACKTRACE_(n, field) || LAP_TYPE_OF_ field == LAP_FIELD_BACKTRACE_
#define LAP_MEASURE_(n, field) lap_size_ += lap_measure_(LAP_TYPE_OF_ field, &lap_value_##n##_);
/* Called from an inline function, lap_backtrace_() would show that as a frame. */
#define LAP_STORE_(n, field)                                                                       \
    lap_at_ = LAP_TYPE_OF_ field == LAP_FIELD_BACKTRACE_                                           \
                  ? lap_pass_frames_(lap_at_, lap_backtrace_(lap_at_, lap_spare_), &lap_spare_)    \
                  : lap_store_(lap_at_, LAP_TYPE_OF_ field, &lap_value_##n##_);
#define LAP_LIST_(n, field) lap_value_##n##_,

#define LAP_DEFINE_SITE_(site, kind, name, format, fields)                                         \
    static struct lap_site_ site = {                                                               \
        &lap_unregistered_, LAP_SITE_VERSION_, kind, 0, "" name, format, fields}

#define LAP_WRITE_(kind, ...)                                                                      \
    do {                                                                                           \
        const uintptr_t lap_here_ = lap_frame_();                                                  \
        if (lap_is_inline_(kind, lap_on_)) {                                                       \
            size_t lap_size_ = 0;                                                                  \
            LAP_EACH_(LAP_MEASURE_, __VA_ARGS__)                                                   \
            struct lap_writer_ *const lap_to_ = lap_thread_;                                       \
            unsigned char *lap_at_ = lap_open_(lap_to_, lap_on_, kind, lap_size_, lap_here_);      \
            if (__builtin_expect(lap_at_ != LAP_NULL_, 1)) {                                       \
                const int lap_grows_ = 0 LAP_EACH_(LAP_ANY_BACKTRACE_, __VA_ARGS__);               \
                __attribute__((unused)) ptrdiff_t lap_spare_ =                                     \
                    lap_grows_ ? lap_spare_room_(lap_to_, lap_at_ + lap_size_) : 0;                \
                LAP_EACH_(LAP_STORE_, __VA_ARGS__)                                                 \
                if (!lap_grows_ || lap_resize_(lap_to_, lap_at_, lap_spare_, lap_here_)) {         \
                    lap_commit_(lap_to_, lap_on_, lap_at_, lap_here_);                             \
                    break;                                                                         \
                }                                                                                  \
            }                                                                                      \
        }                                                                                          \
        struct lap_value_ lap_values_[] = {LAP_EACH_(LAP_LIST_, __VA_ARGS__){0, 0, 0, 0}};         \
        lap_emit_(&lap_this_site_, lap_values_, lap_here_);                                        \
        /* Not a tail call: a backtrace starts in this function. */                                \
        __asm__ volatile("");                                                                      \
    } while (0)

/* Evaluating and writing are one expression, so that a C++ temporary lives until it is copied. */
#define LAP_SITE_(kind, format, ...)                                                               \
    do {                                                                                           \
        static const struct lap_site_field_ lap_fields_[] = {                                      \
            LAP_EACH_(LAP_DESCRIBE_, __VA_ARGS__){0, "", ""}};                                     \
        LAP_DEFINE_SITE_(lap_this_site_, kind, LAP_FIRST_(__VA_ARGS__, ~), format, lap_fields_);   \
        const uint32_t lap_on_ = lap_word_(&lap_this_site_);                                       \
        if (lap_on_) {                                                                             \
            LAP_SHARED_;                                                                           \
            LAP_EACH_(LAP_DECLARE_, __VA_ARGS__)                                                   \
            LAP_EACH_(LAP_EVALUATE_, __VA_ARGS__)                                                  \
            __extension__({ LAP_WRITE_(kind, __VA_ARGS__); });                                     \
        }                                                                                          \
    } while (0)

#define LAP_SPAN_(number, ...)                                                                     \
    LAP_DEFINE_SITE_(LAP_JOIN_(lap_end_, number, _), LAP_KIND_END_, LAP_FIRST_(__VA_ARGS__, ~),    \
                     "", LAP_NULL_);                                                               \
    __attribute__((cleanup(lap_end_span_), unused)) struct lap_site_ *const LAP_JOIN_(             \
        lap_span_, number, _) = &LAP_JOIN_(lap_end_, number, _);                                   \
    LAP_BEGIN(__VA_ARGS__)

#endif

#endif
