/*
 * Part of <lastlap.h>, not an interface: how C++'s arguments become the values of fields.
 *
 * Strings and containers are recognised by their members, so no header of theirs is included. A
 * wrong argument fails one static_assert, and no code after it.
 */
#ifndef LASTLAP_INLINE_ARGUMENTS_CXX_H
#define LASTLAP_INLINE_ARGUMENTS_CXX_H

#include <lastlap/inline/fields.h>

extern "C++" {

#include <type_traits>

template <class T> T &&lap_any_();

#define LAP_DETECT_(name, ...)                                                                     \
    template <class T, class = void> constexpr bool name = false;                                  \
    template <class T> constexpr bool name<T, std::void_t<decltype(__VA_ARGS__)>> = true

LAP_DETECT_(lap_is_range_, sizeof *lap_any_<T>().data() * lap_any_<T>().size());
LAP_DETECT_(lap_is_text_, lap_string_(lap_any_<T>().data()), lap_any_<T>().size());
LAP_DETECT_(lap_has_c_str_, lap_string_(lap_any_<T>().c_str()));
LAP_DETECT_(lap_is_c_string_, lap_string_(lap_any_<T>()));

template <class T>
constexpr bool lap_is_object_ =
    std::is_class_v<std::remove_reference_t<T>> || std::is_union_v<std::remove_reference_t<T>>;

/* Scalars go by value, since a bit-field or a constant with no definition has no address. */
template <class To, class T, std::enable_if_t<!lap_is_object_<T>, int> = 0>
LAP_INLINE_ To lap_number_(T value)
{
    constexpr bool converts =
        std::is_integral_v<To> || std::is_arithmetic_v<T> || std::is_enum_v<T>;

    static_assert(converts, "lastlap: LAP_F64 takes a number");
    if constexpr (converts)
        return To(value);
    else
        return 0;
}

template <class To, class T, std::enable_if_t<lap_is_object_<T>, int> = 0>
LAP_INLINE_ To lap_number_(T &&value)
{
    static_assert(std::is_constructible_v<To, T>,
                  "lastlap: this field takes a number, an enum or a pointer; for an object use "
                  "LAP_STR, LAP_BYTES or LAP_REF_AS");
    if constexpr (std::is_constructible_v<To, T>)
        return To(static_cast<T &&>(value));
    else
        return 0;
}

LAP_INLINE_ lap_value_ lap_any_string_(const char *text)
{
    return lap_string_(text);
}

template <class T, std::enable_if_t<!lap_is_c_string_<T> && !std::is_same_v<T, long>, int> = 0>
LAP_INLINE_ lap_value_ lap_any_string_([[maybe_unused]] T &&text)
{
    static_assert(lap_is_text_<T> || lap_has_c_str_<T>,
                  "lastlap: LAP_STR takes a const char *, a std::string or a std::string_view");
    if constexpr (lap_is_text_<T>)
        return lap_text_(text.data(), uint64_t(text.size()));
    else if constexpr (lap_has_c_str_<T>)
        return lap_string_(text.c_str());
    else
        return {};
}

LAP_INLINE_ lap_value_ lap_c_string_(const char *text)
{
    return lap_string_(text);
}

template <class T, std::enable_if_t<!lap_is_c_string_<T> && !std::is_same_v<T, long>, int> = 0>
LAP_INLINE_ lap_value_ lap_c_string_([[maybe_unused]] T &&text)
{
    static_assert(lap_has_c_str_<T> && std::is_lvalue_reference_v<T>,
                  "lastlap: LAP_REF_STR takes a const char *, or a std::string that outlives the "
                  "event; for a std::string_view use LAP_REF");
    if constexpr (lap_has_c_str_<T>)
        return lap_string_(text.c_str());
    else
        return {};
}

template <class Length>
LAP_INLINE_ lap_value_ lap_any_memory_(const volatile void *data, const Length &length,
                                       uint32_t flags,
                                       std::enable_if_t<lap_is_object_<Length>, int> = 0)
{
    return lap_memory_(data, uint64_t(length), flags);
}

template <class Length>
LAP_INLINE_ lap_value_ lap_any_memory_(const volatile void *data, Length length, uint32_t flags,
                                       std::enable_if_t<!lap_is_object_<Length>, int> = 0)
{
    return lap_memory_(data, uint64_t(length), flags);
}

template <class T>
LAP_INLINE_ lap_value_ lap_any_memory_([[maybe_unused]] T &&range, [[maybe_unused]] uint32_t flags)
{
    static_assert(lap_is_range_<T>, "lastlap: this field takes a pointer and a length, or one "
                                    "std::span, vector, array or string");
    if constexpr (lap_is_range_<T>)
        return lap_memory_(range.data(), sizeof *range.data() * uint64_t(range.size()), flags);
    else
        return {};
}

LAP_INLINE_ lap_value_ lap_as_text_(lap_value_ memory)
{
    /* lap_memory_() has made a negative length the largest. */
    return lap_text_(lap_opaque_(memory.bits),
                     memory.length == LAP_MAX_LENGTH_ ? 0 : memory.length);
}

template <class T> LAP_INLINE_ lap_value_ lap_typed_(const volatile T *pointer)
{
    return lap_memory_(pointer, sizeof(T), 0);
}

/* LAP_PRINTF's arguments: an enum is its number, and a string or a view its text. */
template <class T> constexpr int lap_type_of_()
{
    if constexpr (std::is_same_v<T, char *> || std::is_same_v<T, const char *> || lap_is_text_<T>)
        return LAP_FIELD_STR_;
    else if constexpr (std::is_enum_v<T>)
        return lap_type_of_<std::underlying_type_t<T>>();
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

template <class T, std::enable_if_t<!lap_is_object_<T>, int> = 0>
LAP_INLINE_ lap_value_ lap_argument_(T argument)
{
    if constexpr (lap_type_of_<T>() == LAP_FIELD_STR_)
        return lap_string_(argument);
    else if constexpr (lap_type_of_<T>() == LAP_FIELD_F64_)
        return lap_real_(double(argument));
    else
        return lap_integer_(uint64_t(argument));
}

template <class T, std::enable_if_t<lap_is_object_<T>, int> = 0>
LAP_INLINE_ lap_value_ lap_argument_(const T &argument)
{
    if constexpr (lap_is_text_<const T &>)
        return lap_text_(argument.data(), uint64_t(argument.size()));
    else
        return lap_integer_(lap_number_<uint64_t>(argument));
}

/* What the compiler is to check the format against. */
template <class T> constexpr auto lap_printed_()
{
    if constexpr (lap_is_text_<T>)
        return "";
    else if constexpr (std::is_enum_v<T>)
        return std::underlying_type_t<T>();
    else if constexpr (lap_is_object_<T>)
        return 0;
    else
        return T();
}

template <class T> constexpr const char *lap_name_([[maybe_unused]] const T &name)
{
    if constexpr (std::is_array_v<T>)
        return name;
    else
        return "";
}
}

#define LAP_REQUIRE_(condition, message) static_assert(condition, message)
#define LAP_IS_ARRAY_(x) std::is_array_v<std::remove_reference_t<decltype(x)>>
#define LAP_NAME_(name) lap_name_(name)

#define LAP_NUMBER_(type, ...) lap_number_<type>(__VA_ARGS__)
#define LAP_STRING_(...) lap_any_string_(__VA_ARGS__)
#define LAP_C_STRING_(...) lap_c_string_(__VA_ARGS__)
#define LAP_TEXT_(...) lap_as_text_(lap_any_memory_(__VA_ARGS__, 0))
#define LAP_BYTES_(name, ...) (LAP_FIELD_BYTES_, name, "", lap_any_memory_(__VA_ARGS__, 0))
#define LAP_REF_WITH_(name, ...) (LAP_FIELD_REF_, name, "", lap_any_memory_(__VA_ARGS__))

/* The preprocessor has split the type at its commas, and the pointer is the last piece. */
/* clang-format off */
#define LAP_TYPED_(...) LAP_JOIN_(LAP_TYPED_, LAP_COUNT_(__VA_ARGS__), _)(__VA_ARGS__)
#define LAP_TYPED_1_(a, pointer) lap_typed_<a>(pointer)
#define LAP_TYPED_2_(a, b, pointer) lap_typed_<a, b>(pointer)
#define LAP_TYPED_3_(a, b, c, pointer) lap_typed_<a, b, c>(pointer)
#define LAP_TYPED_4_(a, b, c, d, pointer) lap_typed_<a, b, c, d>(pointer)
#define LAP_TYPED_5_(a, b, c, d, e, pointer) lap_typed_<a, b, c, d, e>(pointer)
#define LAP_TYPED_6_(a, b, c, d, e, f, pointer) lap_typed_<a, b, c, d, e, f>(pointer)
#define LAP_TYPED_7_(a, b, c, d, e, f, g, pointer) lap_typed_<a, b, c, d, e, f, g>(pointer)
#define LAP_TYPED_8_(a, b, c, d, e, f, g, h, pointer) lap_typed_<a, b, c, d, e, f, g, h>(pointer)
#define LAP_REST_OF_TYPE_(...) LAP_JOIN_(LAP_REST_, LAP_COUNT_(__VA_ARGS__), _)(__VA_ARGS__)
#define LAP_REST_0_(pointer)
#define LAP_REST_1_(x, ...) ", " #x
#define LAP_REST_2_(x, ...) ", " #x LAP_REST_1_(__VA_ARGS__)
#define LAP_REST_3_(x, ...) ", " #x LAP_REST_2_(__VA_ARGS__)
#define LAP_REST_4_(x, ...) ", " #x LAP_REST_3_(__VA_ARGS__)
#define LAP_REST_5_(x, ...) ", " #x LAP_REST_4_(__VA_ARGS__)
#define LAP_REST_6_(x, ...) ", " #x LAP_REST_5_(__VA_ARGS__)
#define LAP_REST_7_(x, ...) ", " #x LAP_REST_6_(__VA_ARGS__)
/* clang-format on */

#define LAP_AS_PRINTED_(x) lap_printed_<std::decay_t<decltype(x)>>()
#define LAP_ARGUMENT_TYPE_(x) lap_type_of_<std::decay_t<decltype(x)>>()
#define LAP_ARGUMENT_VALUE_(x) lap_argument_(x)

#endif
