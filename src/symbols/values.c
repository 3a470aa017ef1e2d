/* Decodes little-endian memory by a DWARF type. Nothing outside the given bytes is read. */
#include "symbols/types.h"

#include "base/cursor.h"
#include "base/macros.h"
#include "symbols/binary.h"
#include "symbols/containers.h"

#include <dwarf.h>

enum {
    MAX_NESTING = 24,
    MAX_DIMENSIONS = 8,
    CHARACTERS_PER_ELEMENT = 4,
    LARGEST_CONTENTS = 64 << 10,
    VALUES_PER_ELEMENT = 64, /* With the limit on elements, this bounds the whole tree. */
};

struct decoder {
    struct lap_pool *pool;
    struct lap_value_memory *memory;
    size_t limit, budget;
    bool out_of_memory;
};

/* Where a value lies: at the cursor's start, or for a bit field so many bits after it. */
struct place {
    struct lap_cursor bytes;
    uint64_t first_bit, bits;
    unsigned depth;
};

/* The members or elements of a value, while they are being added. */
struct list {
    struct lap_value *parent, *last;
};

static void decode(struct decoder *decoder, Dwarf_Die *type, struct place place,
                   struct lap_value *value);

static struct lap_value *append(struct decoder *decoder, struct list *list, const char *name)
{
    struct lap_value *value = NULL;

    if (decoder->budget) {
        decoder->budget--;
        value = LAP_POOL_NEW(decoder->pool, struct lap_value, 1);
        decoder->out_of_memory |= !value;
    }
    if (!value) {
        list->parent->cut = true;
        return NULL;
    }
    value->name = name;
    *(list->last ? &list->last->next : &list->parent->first) = value;
    return list->last = value;
}

static struct place inside(struct place place, uint64_t offset)
{
    struct lap_cursor bytes = place.bytes;

    lap_cursor_seek(&bytes, offset);
    bytes = lap_cursor_slice(&bytes, lap_cursor_left(&bytes));
    return (struct place){.bytes = bytes, .depth = place.depth + 1};
}

static void decode_bytes(struct place place, uint64_t size, struct lap_value *value)
{
    value->kind = place.bytes.size || !size ? LAP_VALUE_BYTES : LAP_VALUE_UNKNOWN;
    value->bytes = place.bytes.data;
    value->size = LAP_MIN(size, place.bytes.size);
    value->cut = value->size < size;
}

static void decode_integer(Dwarf_Die *type, struct place place, enum lap_value_kind kind,
                           struct lap_value *value)
{
    uint64_t size = lap_die_number(type, DW_AT_byte_size, 8), number = 0;
    uint64_t bits = place.bits ? place.bits : 8 * size;

    if (!size || size > 8 || bits > 64) {
        decode_bytes(place, place.bits ? 0 : size, value);
        return;
    }
    if (place.first_bit + bits > 8 * place.bytes.size)
        return;
    place.bytes.big_endian = lap_die_number(type, DW_AT_endianity, 0) == DW_END_big;
    if (!place.bits)
        number = lap_cursor_uint(&place.bytes, size);
    for (uint64_t i = 0, bit = place.first_bit; i < place.bits; i++, bit++)
        number |= (uint64_t)(place.bytes.data[bit / 8] >> bit % 8 & 1) << i;
    if (kind == LAP_VALUE_INT && bits < 64 && number >> (bits - 1))
        number |= UINT64_MAX << bits;
    /* A bool that is neither 0 nor 1 is a clue, and must not pass for true. */
    value->kind = kind == LAP_VALUE_BOOL && number > 1 ? LAP_VALUE_UINT : kind;
    value->uint = number;
}

static void decode_float(Dwarf_Die *type, struct place place, struct lap_value *value)
{
    uint64_t size = lap_die_number(type, DW_AT_byte_size, 0);
    float single;

    if (size != sizeof single && size != sizeof value->real) {
        decode_bytes(place, size, value);
        return;
    }
    decode_integer(type, place, LAP_VALUE_FLOAT, value);
    value->size = size;
    if (size == sizeof single) {
        memcpy(&single, &value->uint, sizeof single);
        value->real = single;
    }
}

static enum lap_value_kind kind_of(Dwarf_Die *type)
{
    switch (lap_die_number(type, DW_AT_encoding, 0)) {
    case DW_ATE_signed:
    case DW_ATE_signed_char:
        return LAP_VALUE_INT;
    case DW_ATE_boolean:
        return LAP_VALUE_BOOL;
    case DW_ATE_float:
        return LAP_VALUE_FLOAT;
    case DW_ATE_complex_float:
    case DW_ATE_decimal_float:
        return LAP_VALUE_BYTES;
    default:
        return LAP_VALUE_UINT;
    }
}

static void decode_enumeration(Dwarf_Die *type, struct place place, struct lap_value *value)
{
    Dwarf_Die underlying, enumerator;
    bool is_signed = kind_of(lap_die_type(type, &underlying) ? &underlying : type) == LAP_VALUE_INT;
    uint64_t size = lap_die_number(type, DW_AT_byte_size, 8);
    uint64_t mask = size < 8 ? (UINT64_C(1) << 8 * size) - 1 : UINT64_MAX;

    decode_integer(type, place, is_signed ? LAP_VALUE_INT : LAP_VALUE_UINT, value);
    if ((value->kind != LAP_VALUE_INT && value->kind != LAP_VALUE_UINT) ||
        dwarf_child(type, &enumerator) != 0)
        return;
    do {
        if (!((lap_die_number(&enumerator, DW_AT_const_value, ~value->uint) ^ value->uint) & mask))
            value->label = dwarf_diename(&enumerator);
    } while (!value->label && dwarf_siblingof(&enumerator, &enumerator) == 0);
}

static bool find_member(Dwarf_Die *member, Dwarf_Die *type, struct place outer, struct place *out)
{
    uint64_t first_bit, bits;

    if (!lap_die_member_place(member, type, &first_bit, &bits))
        return false;
    *out = inside(outer, first_bit / 8);
    out->first_bit = bits ? first_bit % 8 : 0;
    out->bits = bits;
    return true;
}

static bool is_record(Dwarf_Die *type)
{
    int tag = dwarf_tag(type);

    return tag == DW_TAG_structure_type || tag == DW_TAG_class_type || tag == DW_TAG_union_type;
}

static void add_members(struct decoder *decoder, Dwarf_Die *record, struct place place,
                        struct list *list)
{
    Dwarf_Die member, type;

    if (place.depth > MAX_NESTING || dwarf_child(record, &member) != 0)
        return;
    do {
        int tag = dwarf_tag(&member);
        struct place inner;

        if ((tag != DW_TAG_member && tag != DW_TAG_inheritance) ||
            dwarf_hasattr(&member, DW_AT_declaration) || !lap_die_type(&member, &type))
            continue;

        const char *name = dwarf_diename(tag == DW_TAG_member ? &member : &type);
        bool found = find_member(&member, &type, place, &inner);
        if (!name && found && is_record(&type) && decoder->budget) {
            decoder->budget--;
            add_members(decoder, &type, inner, list);
        } else if (name) {
            struct lap_value *value = append(decoder, list, name);

            if (value && found)
                decode(decoder, &type, inner, value);
        }
    } while (!list->parent->cut && dwarf_siblingof(&member, &member) == 0);
}

struct shape {
    Dwarf_Die element;
    uint64_t element_size;
    uint64_t lengths[MAX_DIMENSIONS];
    size_t dimensions;
};

static bool read_shape(Dwarf_Die *array, struct shape *shape)
{
    Dwarf_Die range;

    if (!lap_die_type(array, &shape->element) || dwarf_child(array, &range) != 0 ||
        dwarf_aggregate_size(&shape->element, &shape->element_size) != 0)
        return false;
    do {
        if (shape->dimensions == MAX_DIMENSIONS)
            return false;
        shape->lengths[shape->dimensions++] = lap_die_number(
            &range, DW_AT_count, lap_die_number(&range, DW_AT_upper_bound, UINT64_MAX) + 1);
    } while (dwarf_siblingof(&range, &range) == 0);
    return true;
}

/* An array of plain char is text, unless it holds more than text and padding can. */
static void decode_characters(Dwarf_Die *element, struct place place, uint64_t length, size_t limit,
                              struct lap_value *value)
{
    const char *name = dwarf_diename(element);

    decode_bytes(place, length, value);

    bool is_text = value->size && name && strcmp(name, "char") == 0;
    size_t end = is_text ? strnlen((const char *)value->bytes, value->size) : 0;
    for (size_t i = 0; i < end; i++)
        is_text &= value->bytes[i] >= ' ' || strchr("\t\n\r", value->bytes[i]);
    if (is_text) {
        value->kind = LAP_VALUE_TEXT;
        value->cut &= end == value->size;
        value->size = end;
        limit *= CHARACTERS_PER_ELEMENT;
    }
    value->cut |= value->size > limit;
    value->size = LAP_MIN(value->size, limit);
}

static void decode_dimension(struct decoder *decoder, struct shape *shape, size_t dimension,
                             struct place place, struct lap_value *value)
{
    uint64_t length = shape->lengths[dimension], stride = shape->element_size;
    uint64_t encoding = lap_die_number(&shape->element, DW_AT_encoding, 0);
    bool innermost = dimension + 1 == shape->dimensions;
    struct list list = {value};

    if (innermost && dwarf_tag(&shape->element) == DW_TAG_base_type &&
        (encoding == DW_ATE_signed_char || encoding == DW_ATE_unsigned_char)) {
        decode_characters(&shape->element, place, length, decoder->limit, value);
        return;
    }
    for (size_t i = dimension + 1; i < shape->dimensions; i++)
        stride *= shape->lengths[i];
    value->kind = LAP_VALUE_ARRAY;
    value->cut = length > decoder->limit;
    for (uint64_t i = 0; i < LAP_MIN(length, decoder->limit); i++) {
        struct lap_value *element = append(decoder, &list, NULL);

        if (!element)
            return;
        if (innermost)
            decode(decoder, &shape->element, inside(place, i * stride), element);
        else
            decode_dimension(decoder, shape, dimension + 1, inside(place, i * stride), element);
    }
}

/* Leaves the value unknown if none of them were captured. */
static void decode_contents(struct decoder *decoder, const struct lap_contents *contents,
                            unsigned depth, struct lap_value *value)
{
    size_t limit = decoder->limit * (contents->is_text ? CHARACTERS_PER_ELEMENT : 1);
    size_t size =
        LAP_MIN(LAP_MIN(contents->count, limit) * contents->element_size, LARGEST_CONTENTS);
    const uint8_t *bytes = contents->bytes;

    if (!bytes) {
        uint8_t *copy = LAP_POOL_NEW(decoder->pool, uint8_t, size + 1);

        decoder->out_of_memory |= !copy;
        size = copy && size ? decoder->memory->read(decoder->memory, contents->address, copy, size)
                            : 0;
        bytes = copy;
    }

    uint64_t count = size / contents->element_size;
    struct shape shape = {contents->element, contents->element_size, {count}, 1};
    if (!bytes || (contents->count && !count))
        return;
    if (contents->is_text)
        *value = (struct lap_value){value->name, LAP_VALUE_TEXT, .bytes = bytes, .size = size};
    else
        decode_dimension(decoder, &shape, 0,
                         (struct place){lap_cursor_over(bytes, size), .depth = depth + 1}, value);
    value->cut |= count < contents->count;
}

static void decode(struct decoder *decoder, Dwarf_Die *type, struct place place,
                   struct lap_value *value)
{
    struct lap_contents contents;
    struct shape shape = {.dimensions = 0};
    struct list members = {value};
    int tag = dwarf_tag(type);

    if (place.depth > MAX_NESTING)
        return;
    if (is_record(type) && lap_container_contents(type, place.bytes, &contents)) {
        decode_contents(decoder, &contents, place.depth, value);
        return;
    }
    if (dwarf_hasattr(type, DW_AT_declaration))
        return;
    if (is_record(type)) {
        value->kind = LAP_VALUE_STRUCT;
        add_members(decoder, type, place, &members);
    } else if (tag == DW_TAG_array_type && read_shape(type, &shape)) {
        decode_dimension(decoder, &shape, 0, place, value);
    } else if (tag == DW_TAG_enumeration_type) {
        decode_enumeration(type, place, value);
    } else if (tag == DW_TAG_pointer_type || tag == DW_TAG_reference_type ||
               tag == DW_TAG_rvalue_reference_type) {
        decode_integer(type, place, LAP_VALUE_POINTER, value);
    } else if (tag != DW_TAG_base_type) {
        return;
    } else if (kind_of(type) == LAP_VALUE_FLOAT) {
        decode_float(type, place, value);
    } else if (kind_of(type) == LAP_VALUE_BYTES) {
        decode_bytes(place, lap_die_number(type, DW_AT_byte_size, 0), value);
    } else {
        decode_integer(type, place, kind_of(type), value);
    }
}

const struct lap_value *lap_value_decode(const struct lap_c_type *type, const uint8_t *bytes,
                                         size_t size, struct lap_value_memory *memory, size_t limit,
                                         struct lap_pool *pool)
{
    struct decoder decoder = {pool, memory, limit, limit * VALUES_PER_ELEMENT};
    struct lap_value *value = LAP_POOL_NEW(pool, struct lap_value, 1);
    Dwarf_Die die = type->die;

    if (value)
        decode(&decoder, &die, (struct place){.bytes = lap_cursor_over(bytes, size)}, value);
    return decoder.out_of_memory ? NULL : value;
}
