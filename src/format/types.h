/*
 * The types that a dump stores, and which of them each kind of field becomes.
 *
 * The writer declares these tables in the metadata. The reader knows a structure by them, and the
 * scrubber passes on no structure that differs from them.
 */
#ifndef LAP_FORMAT_TYPES_H
#define LAP_FORMAT_TYPES_H

#include "base/macros.h"

#include <lastlap.h>
#include <lastlap/read.h>

/* A reference's state is an enum lap_reference_state. Why it is unreadable or omitted: */
enum lap_ref_reason {
    LAP_REASON_NONE,
    LAP_REASON_BUDGET,
    LAP_REASON_SECRET,
    LAP_REASON_SCRUBBED,
    LAP_REASON_UNDUMPABLE,
    LAP_REASON_DEADLINE,
    LAP_REASON_NULL,
    LAP_REASON_UNMAPPED,
    LAP_REASON_DEVICE,
    LAP_REASON_DENIED,
    LAP_REASON_HISTORY,
};

/* A reference's flags are LAP_FRESH, LAP_KEEP_HEAD, LAP_CHECK, LAP_ETHERNET and these. */
#define LAP_REF_IS_STRING 0x10U
#define LAP_REF_IS_JOINED LAP_PIECES_

/* Only in the records of the long history: its head was secret, and has been wiped. */
#define LAP_REF_WITHHELD 0x40U
#define LAP_REF_IS_TEXTUAL LAP_TEXTUAL_

/* Each type comes after those that it is made of. */
enum lap_stored {
    LAP_STORED_UNKNOWN,
    LAP_STORED_U8,
    LAP_STORED_U16,
    LAP_STORED_U32,
    LAP_STORED_U64,
    LAP_STORED_I8,
    LAP_STORED_I16,
    LAP_STORED_I32,
    LAP_STORED_I64,
    LAP_STORED_X8,
    LAP_STORED_X64,
    LAP_STORED_F32,
    LAP_STORED_F64,
    LAP_STORED_STRING,
    LAP_STORED_BOOL,
    LAP_STORED_SPAN,
    LAP_STORED_PRESENCE, /* Selects between the two options of a field that may be null. */
    LAP_STORED_STATE,
    LAP_STORED_REASON,
    LAP_STORED_BYTES,
    LAP_STORED_BACKTRACE,
    LAP_STORED_REFERENCE,
    LAP_STORED_TYPED_REFERENCE,
    LAP_STORED_COUNT,
};

struct lap_stored_member {
    const char *name;
    enum lap_stored type;
    enum {
        LAP_MEMBER_VALUE,
        LAP_MEMBER_LENGTH, /* Of the next member, which is one of the two kinds of array. */
        LAP_MEMBER_ARRAY,
        LAP_MEMBER_MEMORY, /* An array of the process's memory, which scrubbing empties. */
    } role;
};

enum {
    LAP_BYTES_LENGTH,
    LAP_BYTES_SIZE,
    LAP_BYTES_BYTES,
};

static const struct lap_stored_member lap_bytes_members[] = {
    [LAP_BYTES_LENGTH] = {"length", LAP_STORED_U64},
    [LAP_BYTES_SIZE] = {"size", LAP_STORED_U32, LAP_MEMBER_LENGTH},
    [LAP_BYTES_BYTES] = {"bytes", LAP_STORED_X8, LAP_MEMBER_MEMORY},
};

enum {
    LAP_BACKTRACE_CUT,
    LAP_BACKTRACE_DEPTH,
    LAP_BACKTRACE_FRAMES,
};

static const struct lap_stored_member lap_backtrace_members[] = {
    [LAP_BACKTRACE_CUT] = {"cut", LAP_STORED_U8},
    [LAP_BACKTRACE_DEPTH] = {"depth", LAP_STORED_U16, LAP_MEMBER_LENGTH},
    [LAP_BACKTRACE_FRAMES] = {"frames", LAP_STORED_X64, LAP_MEMBER_ARRAY},
};

enum {
    LAP_REFERENCE_ADDRESS,
    LAP_REFERENCE_LENGTH,
    LAP_REFERENCE_STATE,
    LAP_REFERENCE_REASON,
    LAP_REFERENCE_FLAGS,
    LAP_REFERENCE_HEAD_SIZE,
    LAP_REFERENCE_HEAD,
    LAP_REFERENCE_SIZE,
    LAP_REFERENCE_BYTES,
    LAP_REFERENCE_TYPE, /* Only a typed reference has it. */
};

static const struct lap_stored_member lap_reference_members[] = {
    [LAP_REFERENCE_ADDRESS] = {"address", LAP_STORED_X64},
    [LAP_REFERENCE_LENGTH] = {"length", LAP_STORED_U64},
    [LAP_REFERENCE_STATE] = {"state", LAP_STORED_STATE},
    [LAP_REFERENCE_REASON] = {"reason", LAP_STORED_REASON},
    [LAP_REFERENCE_FLAGS] = {"flags", LAP_STORED_X8},
    [LAP_REFERENCE_HEAD_SIZE] = {"head_size", LAP_STORED_U16, LAP_MEMBER_LENGTH},
    [LAP_REFERENCE_HEAD] = {"head", LAP_STORED_X8, LAP_MEMBER_MEMORY},
    [LAP_REFERENCE_SIZE] = {"size", LAP_STORED_U32, LAP_MEMBER_LENGTH},
    [LAP_REFERENCE_BYTES] = {"bytes", LAP_STORED_X8, LAP_MEMBER_MEMORY},
    [LAP_REFERENCE_TYPE] = {"type", LAP_STORED_STRING},
};

struct lap_stored_type {
    const char *name;
    enum lap_type read_as;
    unsigned size;       /* Of a number, in bytes. */
    const char *labels;  /* Of an enumeration, from 0, as TSDL lists them. */
    size_t member_count; /* Of a structure. */
    const struct lap_stored_member *members;
    bool hexadecimal;
};

#define LAP_MEMBERS(array) .member_count = LAP_COUNT(array), .members = (array)

static const struct lap_stored_type lap_stored_types[LAP_STORED_COUNT] = {
    [LAP_STORED_U8] = {"u8", LAP_TYPE_UINT, 1},
    [LAP_STORED_U16] = {"u16", LAP_TYPE_UINT, 2},
    [LAP_STORED_U32] = {"u32", LAP_TYPE_UINT, 4},
    [LAP_STORED_U64] = {"u64", LAP_TYPE_UINT, 8},
    [LAP_STORED_I8] = {"i8", LAP_TYPE_INT, 1},
    [LAP_STORED_I16] = {"i16", LAP_TYPE_INT, 2},
    [LAP_STORED_I32] = {"i32", LAP_TYPE_INT, 4},
    [LAP_STORED_I64] = {"i64", LAP_TYPE_INT, 8},
    [LAP_STORED_X8] = {"x8", LAP_TYPE_UINT, 1, .hexadecimal = true},
    [LAP_STORED_X64] = {"x64", LAP_TYPE_ADDRESS, 8, .hexadecimal = true},
    [LAP_STORED_F32] = {"f32", LAP_TYPE_FLOAT, 4},
    [LAP_STORED_F64] = {"f64", LAP_TYPE_FLOAT, 8},
    [LAP_STORED_STRING] = {"string", LAP_TYPE_STRING},
    [LAP_STORED_BOOL] = {"lastlap_bool", LAP_TYPE_BOOL, 1, "\"false\", \"true\""},
    [LAP_STORED_SPAN] = {"lastlap_span", LAP_TYPE_UINT, 1, "begin, end"},
    [LAP_STORED_PRESENCE] = {"lastlap_presence", LAP_TYPE_UINT, 1, "null, value"},
    [LAP_STORED_STATE] = {"lastlap_state", LAP_TYPE_UINT, 1,
                          "intact, head_intact, changed, unverified, recycled, unreadable, "
                          "omitted, gone"},
    [LAP_STORED_REASON] = {"lastlap_reason", LAP_TYPE_UINT, 1,
                           "none, budget, secret, scrubbed, undumpable, deadline, null, unmapped, "
                           "device, denied, history"},
    [LAP_STORED_BYTES] = {"lastlap_bytes", LAP_TYPE_BYTES, LAP_MEMBERS(lap_bytes_members)},
    [LAP_STORED_BACKTRACE] = {"lastlap_backtrace", LAP_TYPE_BACKTRACE,
                              LAP_MEMBERS(lap_backtrace_members)},
    [LAP_STORED_REFERENCE] = {"lastlap_reference", LAP_TYPE_REFERENCE,
                              .member_count = LAP_REFERENCE_TYPE, .members = lap_reference_members},
    [LAP_STORED_TYPED_REFERENCE] = {"lastlap_typed_reference", LAP_TYPE_REFERENCE,
                                    LAP_MEMBERS(lap_reference_members)},
};

/* What TSDL puts before the type's name. */
static inline const char *lap_stored_keyword(const struct lap_stored_type *type)
{
    return type->labels ? "enum " : type->members ? "struct " : "";
}

/* By LAP_FIELD_*_: the word for it in lap_record_open(), and what it is in a dump. */
static const struct lap_field_kind {
    const char *word;
    enum lap_stored stored;
} lap_field_kinds[] = {
    [LAP_FIELD_U8_] = {"u8", LAP_STORED_U8},
    [LAP_FIELD_U16_] = {"u16", LAP_STORED_U16},
    [LAP_FIELD_U32_] = {"u32", LAP_STORED_U32},
    [LAP_FIELD_U64_] = {"u64", LAP_STORED_U64},
    [LAP_FIELD_I8_] = {"i8", LAP_STORED_I8},
    [LAP_FIELD_I16_] = {"i16", LAP_STORED_I16},
    [LAP_FIELD_I32_] = {"i32", LAP_STORED_I32},
    [LAP_FIELD_I64_] = {"i64", LAP_STORED_I64},
    [LAP_FIELD_F64_] = {"f64", LAP_STORED_F64},
    [LAP_FIELD_BOOL_] = {"bool", LAP_STORED_BOOL},
    [LAP_FIELD_PTR_] = {"ptr", LAP_STORED_X64},
    [LAP_FIELD_STR_] = {"str", LAP_STORED_STRING},
    [LAP_FIELD_BYTES_] = {"bytes", LAP_STORED_BYTES},
    [LAP_FIELD_REF_] = {"ref", LAP_STORED_REFERENCE},
    [LAP_FIELD_REF_STR_] = {"ref_str", LAP_STORED_REFERENCE},
    [LAP_FIELD_BACKTRACE_] = {"backtrace", LAP_STORED_BACKTRACE},
    [LAP_FIELD_F32_] = {NULL, LAP_STORED_F32},
    [LAP_FIELD_NULLS_] = {NULL, LAP_STORED_PRESENCE},
    [LAP_FIELD_CALLER_] = {NULL, LAP_STORED_BACKTRACE},
};

static inline bool lap_field_kind_is_known(unsigned kind)
{
    return kind < LAP_COUNT(lap_field_kinds) && lap_field_kinds[kind].stored;
}

#endif
