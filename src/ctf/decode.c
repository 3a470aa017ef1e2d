#include "ctf/decode.h"

#include "base/inlining.h"
#include "ctf/convert.h"
#include "ctf/dump.h"

LAP_ALWAYS_INLINE uint64_t aligned(uint64_t position, const struct ctf_op *op)
{
    return (position + op->padding) & ~op->padding;
}

LAP_ALWAYS_INLINE const uint8_t *bytes_at(const struct ctf_machine *machine, uint64_t position)
{
    return (const uint8_t *)(machine->origin + (position >> 3));
}

static enum ctf_outcome lacking(struct ctf_machine *machine, uint64_t end)
{
    machine->wanted = end;
    return end > machine->end ? CTF_PAST_END : CTF_NEEDS_BYTES;
}

/* Moves past `bits` bits, and says where they start. */
LAP_ALWAYS_INLINE enum ctf_outcome claim(struct ctf_machine *machine, const struct ctf_op *op,
                                         uint64_t bits, uint64_t *start)
{
    *start = aligned(machine->position, op);
    machine->position = *start + bits;
    if (LAP_UNLIKELY(machine->position > machine->available))
        return lacking(machine, machine->position);
    return CTF_DONE;
}

LAP_OUT_OF_LINE void set_packet_roles(struct ctf_machine *machine, const struct ctf_number *number,
                                      uint64_t value)
{
    for (unsigned role = CTF_ROLE_MAGIC; role < CTF_ROLE_COUNT; role++) {
        if (!(number->roles >> role & 1))
            continue;
        machine->roles[role] = role == CTF_ROLE_SCHEME ? machine->roles[role] | value : value;
        machine->role_masks[role] = number->mask;
    }
}

LAP_ALWAYS_INLINE void store(struct ctf_machine *machine, const struct ctf_number *number,
                             uint64_t value, struct lap_field *field)
{
    *field = (struct lap_field){number->class, .uint = (value ^ number->sign) - number->sign};
    if (!number->roles)
        return;
    if (number->roles & CTF_ROLE(EVENT_ID))
        machine->roles[CTF_ROLE_EVENT_ID] = value;
    /* A short timestamp that is less than the clock's low bits has wrapped once. */
    if (number->roles & CTF_ROLE(CLOCK))
        machine->roles[CTF_ROLE_CLOCK] += (value - machine->roles[CTF_ROLE_CLOCK]) & number->mask;
    if (LAP_UNLIKELY(number->roles >= CTF_ROLE(MAGIC)))
        set_packet_roles(machine, number, value);
}

LAP_ALWAYS_INLINE enum ctf_outcome read_run(struct ctf_machine *machine, const struct ctf_op *op,
                                            struct lap_field *frame)
{
    uintptr_t origin = machine->origin;
    uint64_t start;
    enum ctf_outcome outcome = claim(machine, op, op->bits, &start);

    if (LAP_UNLIKELY(outcome))
        return outcome;

    if (LAP_LIKELY(op->is_plain)) {
        lap_ctf_load_run(origin, start, op, frame);
        return CTF_DONE;
    }

    const struct ctf_number *number = op->numbers;
    for (uint32_t left = op->count; left; left--, number++)
        store(machine, number, lap_ctf_load(origin, start + number->offset, number->mask),
              &frame[number->slot]);
    return CTF_DONE;
}

static uint64_t float_bits(const struct ctf_machine *machine, const struct ctf_op *op,
                           uint64_t start, uint64_t first)
{
    const struct ctf_type *type = op->type;
    double real;

    if (type->bits == 64 && type->exponent_bits == 11)
        return first;
    if (type->bits == 32 && type->exponent_bits == 8) {
        float single;

        memcpy(&single, &first, sizeof single);
        real = single;
    } else if (type->bits <= 64) {
        real = lap_ctf_float(first << (64 - type->bits), 0, type->exponent_bits);
    } else {
        uint64_t second =
            lap_ctf_bits(bytes_at(machine, start + 64), start & 7, 64, op->big_endian);

        real = op->big_endian ? lap_ctf_float(first, second, type->exponent_bits)
                              : lap_ctf_float(second, first, type->exponent_bits);
    }
    memcpy(&first, &real, sizeof first);
    return first;
}

LAP_OUT_OF_LINE enum ctf_outcome read_number(struct ctf_machine *machine, const struct ctf_op *op,
                                             struct lap_field *field)
{
    unsigned bits = (unsigned)LAP_MIN(op->bits, 64);
    uint64_t start;
    enum ctf_outcome outcome = claim(machine, op, op->bits, &start);

    if (outcome)
        return outcome;

    uint64_t value = lap_ctf_bits(bytes_at(machine, start), start & 7, bits, op->big_endian);
    if (op->type->reversed)
        value = lap_ctf_reverse_bits(value, bits);
    if (op->type->kind == CTF_FLOAT)
        value = float_bits(machine, op, start, value);
    else if (op->type->kind == CTF_BOOLEAN)
        value = value != 0;
    store(machine, op->numbers, value, field);
    return CTF_DONE;
}

LAP_OUT_OF_LINE enum ctf_outcome read_varint(struct ctf_machine *machine, const struct ctf_op *op,
                                             struct lap_field *field)
{
    struct ctf_number number = *op->numbers;
    unsigned __int128 value = 0;
    unsigned bits = 0;
    uint8_t byte;

    do {
        uint64_t start;
        enum ctf_outcome outcome = claim(machine, op, 8, &start);

        if (outcome || bits + 7 >= 128)
            return outcome ? outcome : CTF_LONG_VARINT;
        byte = *bytes_at(machine, start);
        value |= (unsigned __int128)(byte & 0x7f) << bits;
        bits += 7;
    } while (byte & 0x80);

    if (number.sign && byte & 0x40)
        value -= (unsigned __int128)1 << bits;
    if ((value + number.sign) >> 64)
        return CTF_LONG_VARINT;
    /* A timestamp wraps at the width in which it was written. */
    number.mask = UINT64_MAX >> (64 - LAP_MIN(bits, 64));
    store(machine, &number, (uint64_t)value, field);
    return CTF_DONE;
}

LAP_OUT_OF_LINE const struct lap_field *follow_rest(const struct lap_field *field,
                                                    const struct ctf_place *place)
{
    for (size_t i = 0; field && i < place->rest_count; i++)
        field =
            field->class->type != LAP_TYPE_STRUCT || !place->rest[i]
                ? NULL
                : lap_fields_find((struct lap_fields){field->items, field->count}, place->rest[i]);
    return field;
}

/* The value of the field that an op depends on, or its fixed length. */
LAP_ALWAYS_INLINE enum ctf_outcome argument(const struct ctf_machine *machine,
                                            const struct ctf_op *op, uint64_t *value)
{
    if (!op->place.exists) {
        *value = op->length;
        return CTF_DONE;
    }

    const struct lap_field *field = &machine->frames[op->place.frame][op->place.slot];
    if (LAP_UNLIKELY(op->place.rest_count) && !(field = follow_rest(field, &op->place)))
        return CTF_NO_FIELD;
    *value = field->uint;
    return CTF_DONE;
}

/* Moves past as many units of op->bits as the op's argument says. */
LAP_ALWAYS_INLINE enum ctf_outcome claim_units(struct ctf_machine *machine, const struct ctf_op *op,
                                               uint64_t *count, uint64_t *start)
{
    enum ctf_outcome outcome = argument(machine, op, count);

    if (LAP_UNLIKELY(outcome || *count > UINT32_MAX))
        return outcome ? outcome : CTF_PAST_END;
    return claim(machine, op, *count * op->bits, start);
}

/* Where a string that has no end in the available bytes leaves us. */
static enum ctf_outcome unterminated(struct ctf_machine *machine, uint64_t start, unsigned unit)
{
    uint64_t seen = machine->available > start ? (machine->available - start) / unit * unit : 0;

    return lacking(machine, start + seen + unit);
}

LAP_ALWAYS_INLINE enum ctf_outcome read_string(struct ctf_machine *machine, const struct ctf_op *op,
                                               struct lap_field *field)
{
    uint64_t start = aligned(machine->position, op);
    const char *text = (const char *)bytes_at(machine, start);
    const char *end =
        start < machine->available ? memchr(text, 0, (machine->available - start) >> 3) : NULL;

    if (LAP_UNLIKELY(!end))
        return unterminated(machine, start, 8);
    *field = (struct lap_field){op->class, .text = text, .count = (uint32_t)(end - text)};
    machine->position = start + 8 * ((uint64_t)field->count + 1);
    if (op->composite)
        lap_ctf_dump_mark_cut(field);
    return CTF_DONE;
}

LAP_ALWAYS_INLINE enum ctf_outcome read_bytes(struct ctf_machine *machine, const struct ctf_op *op,
                                              struct lap_field *field, bool is_text)
{
    uint64_t count, start;
    enum ctf_outcome outcome = claim_units(machine, op, &count, &start);

    if (LAP_UNLIKELY(outcome))
        return outcome;

    const uint8_t *bytes = bytes_at(machine, start);
    size_t size = is_text ? strnlen((const char *)bytes, count) : (count * op->bits + 7) >> 3;
    *field = (struct lap_field){op->class, .bytes = bytes, .count = (uint32_t)size};
    return CTF_DONE;
}

LAP_OUT_OF_LINE enum ctf_outcome read_wide(struct ctf_machine *machine, const struct ctf_op *op,
                                           struct lap_field *field)
{
    unsigned unit = op->type->bits / 8;
    uint64_t start = aligned(machine->position, op);
    uint64_t room = start < machine->available ? (machine->available - start) >> 3 : 0;
    enum ctf_outcome outcome = CTF_DONE;

    if (op->type->kind == CTF_TEXT && (outcome = claim_units(machine, op, &room, &start)))
        return outcome;

    size_t size = lap_ctf_wide_length(bytes_at(machine, start), room, unit);
    if (op->type->kind == CTF_STRING) {
        if (size == room)
            return unterminated(machine, start, 8 * unit);
        machine->position = start + 8 * (size + unit);
    }

    char *text = lap_ctf_take_bytes(machine, 2 * size + 1);
    if (!text)
        return CTF_NEEDS_VALUES;
    size = lap_ctf_wide_to_utf8(bytes_at(machine, start), size, unit, op->big_endian, text);
    text[size] = '\0';
    *field = (struct lap_field){op->class, .text = text, .count = (uint32_t)size};
    return CTF_DONE;
}

LAP_OUT_OF_LINE enum ctf_outcome read_numbers(struct ctf_machine *machine, const struct ctf_op *op,
                                              struct lap_field *field)
{
    const struct ctf_number number = *op->numbers;
    const uint64_t stride = op->bits, bits = op->type->element->bits;
    const uintptr_t origin = machine->origin;
    uint64_t count, at;
    enum ctf_outcome outcome = argument(machine, op, &count);

    if (outcome || count > UINT32_MAX)
        return outcome ? outcome : CTF_PAST_END;
    /* No padding follows the last element. */
    if ((outcome = claim(machine, op, count ? (count - 1) * stride + bits : 0, &at)))
        return outcome;
    if (count > CTF_MAX_BYTE_ARRAY && bits == 8 && stride == 8 && at % 8 == 0) {
        *field = (struct lap_field){op->class + 1, .bytes = bytes_at(machine, at),
                                    .count = (uint32_t)count};
        return CTF_DONE;
    }

    struct lap_field *items = lap_ctf_take(machine, count);
    if (!items)
        return CTF_NEEDS_VALUES;
    *field = (struct lap_field){op->class, .items = items, .count = (uint32_t)count};
    for (; count; count--, at += stride)
        *items++ = (struct lap_field){
            number.class,
            .uint = (lap_ctf_load(origin, at, number.mask) ^ number.sign) - number.sign};
    return CTF_DONE;
}

LAP_OUT_OF_LINE enum ctf_outcome read_array(struct ctf_machine *machine, const struct ctf_op *op,
                                            struct lap_field *field)
{
    uint64_t count, start;
    enum ctf_outcome outcome = argument(machine, op, &count);

    if (outcome || (outcome = claim(machine, op, 0, &start)))
        return outcome;
    if (op->bits ? count > (machine->end - start) / op->bits
                 : count > machine->end - start + CTF_MAX_EMPTY)
        return CTF_PAST_END;

    struct lap_field *items = lap_ctf_take(machine, count);
    if (!items)
        return CTF_NEEDS_VALUES;
    for (uint64_t i = 0; i < count; i++) {
        struct lap_field *frame = op->count > 1 ? lap_ctf_take(machine, op->count) : &items[i];

        if (!frame)
            return CTF_NEEDS_VALUES;
        machine->frames[op->frame] = frame;
        if ((outcome = lap_ctf_execute(machine, op + 1, frame)))
            return outcome;
        if (machine->position == start && ++machine->empty > CTF_MAX_EMPTY)
            return CTF_TOO_MANY_EMPTY;
        start = machine->position;
        items[i] = *frame;
    }
    *field = (struct lap_field){op->class, .items = items, .count = (uint32_t)count};
    return CTF_DONE;
}

/* Sets *jump to the distance to the chosen option. */
LAP_ALWAYS_INLINE enum ctf_outcome select_option(const struct ctf_machine *machine,
                                                 const struct ctf_op *op, uint32_t *jump)
{
    uint64_t selector;
    enum ctf_outcome outcome = argument(machine, op, &selector);

    if (LAP_UNLIKELY(outcome))
        return outcome;
    for (uint32_t i = 0; i < op->count; i++)
        if (selector - op->choices[i].low <= op->choices[i].span) {
            *jump = op->choices[i].jump;
            return CTF_DONE;
        }
    return CTF_NO_OPTION;
}

/* The ops that seldom decide how fast a trace reads. */
LAP_OUT_OF_LINE enum ctf_outcome execute_rare(struct ctf_machine *machine, const struct ctf_op *op,
                                              struct lap_field *field)
{
    switch (op->code) {
    case CTF_OP_NUMBER:
        return read_number(machine, op, field);
    case CTF_OP_VARINT:
        return read_varint(machine, op, field);
    case CTF_OP_WIDE:
        return read_wide(machine, op, field);
    case CTF_OP_NUMBERS:
        return read_numbers(machine, op, field);
    case CTF_OP_COPY:
        *field = machine->frames[op->place.frame][op->place.slot];
        return CTF_DONE;
    default:
        *field = (struct lap_field){.class = op->class};
        return CTF_DONE;
    }
}

enum ctf_outcome lap_ctf_execute(struct ctf_machine *machine, const struct ctf_op *op,
                                 struct lap_field *frame)
{
    for (;;) {
        enum ctf_outcome outcome = CTF_DONE;
        uint32_t jump = 1;

        switch (op->code) {
        case CTF_OP_END:
            return CTF_DONE;
        case CTF_OP_RUN:
            outcome = read_run(machine, op, frame);
            break;
        case CTF_OP_STRING:
            outcome = read_string(machine, op, &frame[op->slot]);
            break;
        case CTF_OP_TEXT:
            outcome = read_bytes(machine, op, &frame[op->slot], true);
            break;
        case CTF_OP_BYTES:
            outcome = read_bytes(machine, op, &frame[op->slot], false);
            break;
        case CTF_OP_STRUCT:
            frame[op->slot] =
                (struct lap_field){op->class, .items = frame + op->jump, .count = op->count};
            break;
        case CTF_OP_COMPOSITE:
            outcome = lap_ctf_dump_compose(machine, op, frame + op->jump, &frame[op->slot]);
            break;
        case CTF_OP_ARRAY:
            outcome = read_array(machine, op, &frame[op->slot]);
            jump = op->jump;
            break;
        case CTF_OP_SELECT:
            outcome = select_option(machine, op, &jump);
            break;
        case CTF_OP_JUMP:
            jump = op->jump;
            break;
        default:
            outcome = execute_rare(machine, op, &frame[op->slot]);
        }
        if (LAP_UNLIKELY(outcome))
            return outcome;
        op += jump;
    }
}

int lap_ctf_values_grow(struct ctf_values *values, uint64_t more)
{
    if (more > CTF_MAX_VALUES || values->capacity >= CTF_MAX_VALUES)
        return LAP_OVER_LIMIT;

    size_t capacity = values->capacity + LAP_MAX(more, values->capacity);
    capacity = LAP_MIN(LAP_MAX(capacity, 8), CTF_MAX_VALUES);

    /* What the old ones hold is of no use, since the run is repeated. */
    struct lap_field *items = reallocarray(NULL, capacity, sizeof *items);
    if (!items)
        return LAP_NO_MEMORY;
    free(values->items);
    *values = (struct ctf_values){items, capacity};
    return 0;
}

const char *lap_ctf_outcome_text(enum ctf_outcome outcome)
{
    switch (outcome) {
    case CTF_NO_OPTION:
        return "has a variant whose selector chooses no option";
    case CTF_NO_FIELD:
        return "depends on a field that it does not have";
    case CTF_LONG_VARINT:
        return "has a variable-length integer of over 64 bits";
    case CTF_TOO_MANY_VALUES:
        return "has more than 4,194,304 values";
    case CTF_TOO_MANY_EMPTY:
        return "has more than 65,536 elements that take no bits";
    default:
        return "runs past the end of its packet";
    }
}
