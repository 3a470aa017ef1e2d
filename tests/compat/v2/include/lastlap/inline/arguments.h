/* Part of <lastlap.h>, not an interface: how C's arguments become the values of fields. */
#ifndef LASTLAP_INLINE_ARGUMENTS_H
#define LASTLAP_INLINE_ARGUMENTS_H

#include <lastlap/inline/fields.h>

#define LAP_REQUIRE_(condition, message) _Static_assert(condition, message)
#define LAP_IS_ARRAY_(x) (!__builtin_types_compatible_p(__typeof__(x), __typeof__(&*(x))))
#define LAP_NAME_(name) __builtin_choose_expr(LAP_IS_ARRAY_(name), name, "")

#define LAP_NUMBER_(type, ...) ((type)(__VA_ARGS__))
#define LAP_STRING_(...) lap_string_(__VA_ARGS__)
#define LAP_C_STRING_(...) lap_string_(__VA_ARGS__)
#define LAP_TEXT_(text, length) lap_text_(text, (uint64_t)(length))
#define LAP_BYTES_(name, data, length)                                                             \
    (LAP_FIELD_BYTES_, name, "", lap_memory_(data, (uint64_t)(length), 0))
#define LAP_REF_WITH_(name, data, length, flags)                                                   \
    (LAP_FIELD_REF_, name, "", lap_memory_(data, (uint64_t)(length), flags))

/* Pointers to two different types meet as a plain void *, which is not offered. */
#define LAP_POINTER_TO_(type, pointer)                                                             \
    _Generic(1 ? (pointer) : (const volatile __typeof__(type) *)1,                                 \
             const volatile __typeof__(type) *: (pointer), const volatile void *: (pointer))
#define LAP_TYPED_(type, pointer) lap_memory_(LAP_POINTER_TO_(type, pointer), sizeof(type), 0)
#define LAP_REST_OF_TYPE_(pointer)

/* LAP_PRINTF's arguments. */
#define LAP_AS_PRINTED_(x) x

LAP_INLINE_ struct lap_value_ lap_signed_(long long number)
{
    return lap_integer_((uint64_t)number);
}

/* With -mgeneral-regs-only, clang refuses even an unused function that has a long double. */
#if defined(__SSE__) || defined(__ARM_FP)
LAP_INLINE_ struct lap_value_ lap_long_real_(long double real)
{
    return lap_real_((double)real);
}
#else
#define lap_long_real_ lap_real_
#endif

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
