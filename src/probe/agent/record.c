/*
 * Every field is evaluated first, while the vector registers are still the program's. The fields
 * are then put straight into the ring if they fit its packet, and otherwise into a buffer that the
 * library copies. A field that is null is stored empty.
 */
#include "probe/agent/record.h"

#include "base/macros.h"
#include "probe/agent/guarded.h"
#include "record/api.h"

#include <stdatomic.h>
#include <sys/mman.h>

enum {
    BUFFER_SIZE = LAP_MAX_PACKED,
    OWN_FRAMES = 16, /* More than lie between a hook and lap_backtrace_(). */
};

struct event {
    struct lap_probe_site *site;
    const struct lap_program *program;
    uintptr_t frame, return_address;
    struct lap_outcome values[LAP_PROBE_FIELDS];
};

struct encoder {
    unsigned char *at;
    size_t spare; /* Beyond the fields' fixed sizes. */
    bool is_full;
};

static void *_Atomic idle_buffer;

static size_t fixed_size_of(const struct lap_program_field *field)
{
    switch (field->type) {
    case LAP_FIELD_STR_:
    case LAP_FIELD_BACKTRACE_:
        return 2;
    case LAP_FIELD_BYTES_:
        return 8;
    case LAP_FIELD_REF_:
        return field->flags & LAP_CHECK ? 20 : 16;
    default:
        return lap_width_(field->type);
    }
}

void lap_probe_site_init(struct lap_probe_site *site, const struct lap_program *program)
{
    struct lap_site_field_ *next = site->fields;

    lap_guarded_init();
    lap_evaluate_init();
    for (size_t i = 0; i < program->field_count; i++)
        site->has_nulls |= program->fields[i].may_be_null;
    if (site->has_nulls) {
        *next++ = (struct lap_site_field_){LAP_FIELD_NULLS_, "lastlap_nulls", ""};
        site->fixed_size = sizeof(uint16_t);
    }
    for (size_t i = 0; i < program->field_count; i++) {
        const struct lap_program_field *field = &program->fields[i];

        *next++ = (struct lap_site_field_){field->type, lap_program_part(program, field->name),
                                           lap_program_part(program, field->detail)};
        site->fixed_size += fixed_size_of(field);
        site->needs_shelter |= field->type == LAP_FIELD_BACKTRACE_ || field->flags & LAP_CHECK;
    }
    site->site = (struct lap_site_){
        .word = &lap_unregistered_,
        .version = LAP_SITE_VERSION_,
        .kind = program->is_extra ? LAP_KIND_EXTRA_ : LAP_KIND_POINT_,
        .name = lap_program_part(program, program->name),
        .format = "",
        .fields = site->fields,
    };
}

static void put(struct encoder *encoder, uint64_t bits, size_t width)
{
    switch (width) {
    case 1:
        encoder->at = lap_put_(encoder->at, bits, 1);
        break;
    case 2:
        encoder->at = lap_put_(encoder->at, bits, 2);
        break;
    case 4:
        encoder->at = lap_put_(encoder->at, bits, 4);
        break;
    default:
        encoder->at = lap_put_(encoder->at, bits, 8);
    }
}

static void take_spare(struct encoder *encoder, size_t size)
{
    encoder->at += size;
    encoder->spare -= size;
}

/* A negative length, such as a failed read() returns, refers to nothing. */
static uint64_t length_of(const struct lap_outcome *value)
{
    return value->is_null || (int64_t)value->last < 0 ? 0 : LAP_MIN(value->last, LAP_MAX_LENGTH_);
}

/* These return false for null. */

static bool put_string(struct encoder *encoder, const struct lap_outcome *value)
{
    uint64_t length = length_of(value), next = 0;
    size_t most = LAP_MIN(length, LAP_MAX_STRING), room = LAP_MIN(most, encoder->spare),
           size = room;
    bool known = !value->is_null && lap_guarded_copy(encoder->at + 2, value->first, &size, true);
    bool cut = known && size == room && size < length &&
               (!lap_guarded_load(value->first + size, 1, false, &next) || next);

    size = known ? size : 0;
    encoder->is_full |= cut && room < most;
    put(encoder, size | (cut ? LAP_CUT_ : 0), 2);
    take_spare(encoder, size);
    return known;
}

static bool put_bytes(struct encoder *encoder, const struct lap_outcome *value)
{
    uint64_t length = length_of(value);
    size_t most = LAP_MIN(length, LAP_MAX_BYTES), size = LAP_MIN(most, encoder->spare);
    bool known = !value->is_null && lap_guarded_copy(encoder->at + 8, value->first, &size, false);

    encoder->is_full |= known && size < most;
    put(encoder, known ? length << 16 | size : 0, 8);
    take_spare(encoder, known ? size : 0);
    return known;
}

/* A reference to memory that cannot be read stays one, without its head or checksum. */
static bool put_reference(struct encoder *encoder, const struct lap_outcome *value, uint32_t flags)
{
    uint64_t address = value->is_null ? 0 : value->first, length = length_of(value);
    size_t head = lap_head_size_(address, length, flags);
    uint32_t checksum = 0;

    if (flags & LAP_CHECK && address && !lap_guarded_checksum(address, length, &checksum))
        flags &= ~LAP_CHECK;
    encoder->is_full |= head > encoder->spare;
    if (head > encoder->spare ||
        !lap_guarded_copy(encoder->at + (flags & LAP_CHECK ? 20 : 16), address, &head, false)) {
        flags &= ~LAP_KEEP_HEAD;
        head = 0;
    }
    put(encoder, address, 8);
    put(encoder, length << 16 | flags, 8);
    if (flags & LAP_CHECK)
        put(encoder, checksum, 4);
    take_spare(encoder, head);
    return !value->is_null;
}

/* The unwinder starts in this function, and the frames below the probe's are left out. */
static void put_backtrace(struct encoder *encoder, uintptr_t return_address)
{
    unsigned char *frames = encoder->at + 2;
    size_t own = 0;
    uint16_t head;
    uint64_t frame = 0;

    encoder->is_full |= lap_backtrace_(encoder->at, (ptrdiff_t)encoder->spare) < 0;
    memcpy(&head, encoder->at, sizeof head);

    size_t depth = head & ~LAP_CUT_;
    while (own < LAP_MIN(depth, OWN_FRAMES) && frame != return_address)
        memcpy(&frame, frames + sizeof frame * own++, sizeof frame);
    if (frame == return_address) {
        depth -= --own;
        memmove(frames, frames + own * sizeof frame, depth * sizeof frame);
    } else {
        /* A chain of frame pointers leads past the probe's frame, whose callers are then unknown.
         */
        depth = encoder->spare >= sizeof frame;
        memcpy(frames, &return_address, depth * sizeof frame);
        head |= LAP_CUT_;
    }
    put(encoder, depth | (head & LAP_CUT_), 2);
    take_spare(encoder, depth * sizeof frame);
}

static void put_fields(const struct event *event, struct encoder *encoder)
{
    unsigned char *start = encoder->at;
    unsigned nulls = 0;

    encoder->at += event->site->has_nulls ? sizeof(uint16_t) : 0;
    for (size_t i = 0; i < event->program->field_count; i++) {
        const struct lap_program_field *field = &event->program->fields[i];
        const struct lap_outcome *value = &event->values[i];
        bool known = !value->is_null;

        if (field->type == LAP_FIELD_STR_)
            known = put_string(encoder, value);
        else if (field->type == LAP_FIELD_BYTES_)
            known = put_bytes(encoder, value);
        else if (field->type == LAP_FIELD_REF_)
            known = put_reference(encoder, value, field->flags);
        else if (field->type == LAP_FIELD_BACKTRACE_)
            put_backtrace(encoder, event->return_address);
        else
            put(encoder, known ? value->last : 0, lap_width_(field->type));
        nulls |= (unsigned)!known << i;
    }
    if (event->site->has_nulls)
        lap_put_(start, nulls, sizeof(uint16_t));
}

static bool write_in_place(const struct event *event)
{
    const struct lap_site_ *site = &event->site->site;
    uint32_t word = __atomic_load_n(site->word, __ATOMIC_RELAXED);
    struct lap_draft_ draft = {0};

    if (!lap_is_inline_(site->kind, word) ||
        !lap_open_(&draft, lap_thread_writer_, site, word, site->kind, event->site->fixed_size))
        return false;

    ptrdiff_t spare = lap_spare_room_(&draft);
    struct encoder encoder = {draft.fields, spare < 0 ? 0 : (size_t)spare};
    put_fields(event, &encoder);
    if (!lap_resize_(&draft, encoder.at, encoder.is_full ? -1 : 0))
        return false;
    lap_commit_(&draft);
    return true;
}

/* The buffer is not on the stack, which may be a coroutine's small one. */
static void write_sheltered(void *argument)
{
    const struct event *event = argument;
    struct lap_probe_site *site = event->site;

    if (!lap_word_(&site->site) || (site->needs_shelter && write_in_place(event)))
        return;

    void *buffer = atomic_exchange(&idle_buffer, NULL);
    if (!buffer)
        buffer =
            mmap(NULL, BUFFER_SIZE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (buffer == MAP_FAILED)
        return;

    struct encoder encoder = {buffer, BUFFER_SIZE - site->fixed_size};
    put_fields(event, &encoder);
    /* An extra is known by its frame, which must be near its event's. */
    lap_emit_packed_(&site->site, buffer, (size_t)(encoder.at - (unsigned char *)buffer),
                     event->program->is_extra ? event->frame : lap_frame_());
    if ((buffer = atomic_exchange(&idle_buffer, buffer)))
        munmap(buffer, BUFFER_SIZE);
}

void lap_probe_record(struct lap_probe_site *site, const struct lap_hit *hit,
                      uintptr_t return_address)
{
    const struct lap_program *program = hit->program;
    struct lap_outcome condition;
    struct event event;

    if (!__atomic_load_n(site->site.word, __ATOMIC_RELAXED))
        return;
    if (program->condition) {
        lap_evaluate(hit, program->condition, &condition);
        if (condition.is_null || !condition.last)
            return;
    }
    event.site = site;
    event.program = program;
    event.frame = hit->registers->r[LAP_HOOK_SP];
    event.return_address = return_address;
    for (size_t i = 0; i < program->field_count; i++) {
        lap_evaluate(hit, program->fields[i].code, &event.values[i]);
        event.values[i].is_null &= program->fields[i].type != LAP_FIELD_BACKTRACE_;
    }
    if (site->needs_shelter || !write_in_place(&event))
        lap_hook_shelter(write_sheltered, &event);
}
