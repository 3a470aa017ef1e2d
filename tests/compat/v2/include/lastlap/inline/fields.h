/* Part of <lastlap.h>, not an interface: how a field's value is passed, measured and stored. */
#ifndef LASTLAP_INLINE_FIELDS_H
#define LASTLAP_INLINE_FIELDS_H

#include <lastlap.h>

#include <string.h>

#define LAP_INLINE_ __attribute__((always_inline, unused)) static inline

#ifdef __cplusplus
#define LAP_CAST_(type, ...) type(__VA_ARGS__)
#define LAP_AS_POINTER_(type, address) reinterpret_cast<type *>(address)
#define LAP_NULL_ nullptr
extern "C" {
#else
#define LAP_CAST_(type, ...) ((type)(__VA_ARGS__))
#define LAP_AS_POINTER_(type, address) ((type *)(address))
#define LAP_NULL_ NULL
#endif

/* These numbers are in compiled programs and in arenas. */
enum {
    LAP_FIELD_U8_ = 1,
    LAP_FIELD_U16_,
    LAP_FIELD_U32_,
    LAP_FIELD_U64_,
    LAP_FIELD_I8_,
    LAP_FIELD_I16_,
    LAP_FIELD_I32_,
    LAP_FIELD_I64_,
    LAP_FIELD_F64_,
    LAP_FIELD_BOOL_,
    LAP_FIELD_PTR_,
    LAP_FIELD_STR_,       /* u16 size, with LAP_CUT_; the bytes */
    LAP_FIELD_BYTES_,     /* u64 length << 16 | size; the bytes */
    LAP_FIELD_REF_,       /* u64 address; u64 length << 16 | flags; u32 checksum?; the head? */
    LAP_FIELD_REF_STR_,   /* u64 address */
    LAP_FIELD_BACKTRACE_, /* u16 depth, with LAP_CUT_; a u64 for each frame */
    LAP_FIELD_F32_,
    LAP_FIELD_NULLS_, /* Only as the first. u16: bit n says that the nth field after it is null. */
    LAP_FIELD_CALLER_ /* u64 return address, which a dump holds as a backtrace of one frame */
};

#define LAP_CUT_ 0x8000U

/*
 * A reference to several pieces of memory, which the dump joins. In place of a checksum it has a
 * u16 count and, for each piece, a u64 address and a u32 length. A value with this flag is the
 * address and size of such a field, ready to be copied.
 */
#define LAP_PIECES_ 0x20U
#define LAP_TEXTUAL_ 0x80U /* A reference to data that is shown as text if it mostly is text. */

/* A string whose length is known, and which may hold NULs. */
#define LAP_COUNTED_ 0x40U
#define LAP_MAX_LENGTH_ UINT64_C(0xffffffffffff)

struct lap_value_ {
    uint64_t bits; /* A number, or an address. */
    uint64_t length;
    uint32_t flags;
    uint32_t size; /* How many bytes at that address go into the record; see lap_measure_(). */
};

LAP_API uint32_t lap_checksum_(const void *data, size_t size);

LAP_INLINE_ struct lap_value_ lap_integer_(uint64_t bits)
{
    struct lap_value_ value = {bits, 0, 0, 0};

    return value;
}

LAP_INLINE_ struct lap_value_ lap_real_(double real)
{
    uint64_t bits;

    memcpy(&bits, &real, sizeof bits);
    return lap_integer_(bits);
}

LAP_INLINE_ struct lap_value_ lap_memory_(const volatile void *data, uint64_t length,
                                          uint32_t flags)
{
    struct lap_value_ value = {LAP_CAST_(uintptr_t, data),
                               length < LAP_MAX_LENGTH_ ? length : LAP_MAX_LENGTH_,
                               flags & ~LAP_PIECES_, 0};

    return value;
}

/* Until it is measured, a string's length is how far to look for its end. */
LAP_INLINE_ struct lap_value_ lap_string_(const char *text)
{
    return lap_memory_(text, LAP_MAX_STRING + 1, 0);
}

/* A negative length, such as a failed read() returns, is no text. */
LAP_INLINE_ struct lap_value_ lap_text_(const volatile void *text, uint64_t length)
{
    length = length >> 63 ? 0 : length > LAP_MAX_STRING ? LAP_MAX_STRING + 1 : length;
    return length ? lap_memory_(text, length, LAP_COUNTED_) : lap_memory_("", 0, LAP_COUNTED_);
}

/* The size of a field that is just its bits; 0 for the others. */
LAP_INLINE_ size_t lap_width_(int type)
{
    switch (type) {
    case LAP_FIELD_U8_:
    case LAP_FIELD_I8_:
    case LAP_FIELD_BOOL_:
        return 1;
    case LAP_FIELD_U16_:
    case LAP_FIELD_I16_:
    case LAP_FIELD_NULLS_:
        return 2;
    case LAP_FIELD_U32_:
    case LAP_FIELD_I32_:
    case LAP_FIELD_F32_:
        return 4;
    case LAP_FIELD_STR_:
    case LAP_FIELD_BYTES_:
    case LAP_FIELD_REF_:
    case LAP_FIELD_BACKTRACE_:
        return 0;
    default:
        return 8;
    }
}

LAP_INLINE_ uint32_t lap_least_(uint64_t length, uint32_t limit)
{
    return length < limit ? LAP_CAST_(uint32_t, length) : limit;
}

LAP_INLINE_ uint32_t lap_head_size_(uint64_t address, uint64_t length, uint32_t flags)
{
    uint32_t chosen = (flags >> 8 & 0xffU) * 16U;

    return (flags & LAP_KEEP_HEAD) && address ? lap_least_(length, chosen ? chosen : 64U) : 0U;
}

/* Hides an address's origin, so that the compiler does not judge a bounded read by its bound. */
LAP_INLINE_ const char *lap_opaque_(uint64_t address)
{
    const char *pointer = LAP_AS_POINTER_(const char, address);

    __asm__("" : "+r"(pointer));
    return pointer;
}

/* Sets value->size, and returns the room that the field takes. */
LAP_INLINE_ size_t lap_measure_(int type, struct lap_value_ *value)
{
    const char *text;
    const void *end;

    switch (type) {
    case LAP_FIELD_STR_:
        if (!value->bits)
            *value = lap_string_("(null)");
        text = lap_opaque_(value->bits);
        end = value->flags & LAP_COUNTED_ ? LAP_NULL_ : memchr(text, 0, value->length);
        if (end)
            value->length = LAP_CAST_(uintptr_t, end) - value->bits;
        value->size = lap_least_(value->length, LAP_MAX_STRING);
        return 2U + value->size;
    case LAP_FIELD_BYTES_:
        value->size = value->bits ? lap_least_(value->length, LAP_MAX_BYTES) : 0U;
        return 8U + value->size;
    case LAP_FIELD_REF_:
        if (value->flags & LAP_PIECES_)
            return value->length;
        value->size = lap_head_size_(value->bits, value->length, value->flags);
        return (value->flags & LAP_CHECK ? 20U : 16U) + value->size;
    case LAP_FIELD_BACKTRACE_:
        return 2;
    default:
        return lap_width_(type);
    }
}

/* Passes a value to the library. Of a number, only `bits` is set. */
LAP_INLINE_ void lap_pass_(struct lap_value_ *out, int type, const struct lap_value_ *value)
{
    out->bits = value->bits;
    if (lap_width_(type))
        return;
    out->length = value->length;
    out->flags = value->flags;
    out->size = 0;
}

LAP_INLINE_ unsigned char *lap_put_(unsigned char *at, uint64_t bits, size_t width)
{
    memcpy(at, &bits, width);
    return at + width;
}

LAP_INLINE_ unsigned char *lap_put_memory_(unsigned char *at, const struct lap_value_ *value)
{
    size_t size = value->size;

    /* Knowing a bound, gcc would copy with `rep movs`, which is slow to start. */
    __asm__("" : "+r"(size));
    if (value->size == 64) /* A whole head is a few moves, and no call. */
        memcpy(at, lap_opaque_(value->bits), 64);
    else if (value->size)
        memcpy(at, lap_opaque_(value->bits), size);
    return at + value->size;
}

/* Stores a measured field, and returns its end. */
LAP_INLINE_ unsigned char *lap_store_(unsigned char *at, int type, const struct lap_value_ *value)
{
    switch (type) {
    case LAP_FIELD_STR_:
        at = lap_put_(at, value->size | (value->size < value->length ? LAP_CUT_ : 0U), 2);
        return lap_put_memory_(at, value);
    case LAP_FIELD_BYTES_:
        return lap_put_memory_(lap_put_(at, value->length << 16 | value->size, 8), value);
    case LAP_FIELD_REF_:
        if (value->flags & LAP_PIECES_) {
            memcpy(at, lap_opaque_(value->bits), value->length);
            return at + value->length;
        }
        at = lap_put_(at, value->bits, 8);
        at = lap_put_(at, value->length << 16 | (value->flags & 0xffffU), 8);
        if (value->flags & LAP_CHECK)
            at = lap_put_(at, lap_checksum_(lap_opaque_(value->bits), value->length), 4);
        return lap_put_memory_(at, value);
    default:
        return lap_put_(at, value->bits, lap_width_(type));
    }
}

#ifdef __cplusplus
}
#endif

#endif
