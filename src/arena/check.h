/* CRC32C, and the checksums that tell an arena's parts from damage. Async-signal-safe. */
#ifndef LAP_ARENA_CHECK_H
#define LAP_ARENA_CHECK_H

#include "arena/layout.h"

/* With the processor's instruction, where it has one. */
uint32_t lap_crc32c(const void *data, size_t size);
uint32_t lap_crc32c_portable(const void *data, size_t size);

/* Never 0, so that it can also say that a part is complete. */
static inline uint32_t lap_check(const void *data, size_t size)
{
    return lap_crc32c(data, size) | 1;
}

#define LAP_CHECK_MEMBERS(object, first, end_offset)                                               \
    lap_check((const char *)(object) + offsetof(__typeof__(*(object)), first),                     \
              (end_offset)-offsetof(__typeof__(*(object)), first))

static inline uint32_t lap_identity_check(const struct lap_identity *identity)
{
    /* Version 1 left its own number unchecked. */
    return LAP_CHECK_MEMBERS(identity, address, sizeof *identity) + 2 * (identity->version - 1);
}

static inline uint32_t lap_packet_check(const struct lap_packet *packet)
{
    /* The last two members are zero in version 1. */
    return lap_check(packet, offsetof(struct lap_packet, check)) + 2 * packet->shift +
           ((uint32_t)packet->rare << 16);
}

static inline uint32_t lap_ring_place_check(const struct lap_ring_place *place)
{
    return lap_check(place, offsetof(struct lap_ring_place, check));
}

static inline uint32_t lap_part_place_check(const struct lap_part_place *place)
{
    return lap_check(place, offsetof(struct lap_part_place, check));
}

static inline uint32_t lap_module_check(const struct lap_module_entry *module)
{
    return LAP_CHECK_MEMBERS(module, build_id_size, sizeof *module);
}

static inline uint32_t lap_note_check(const struct lap_note *note, size_t record_size)
{
    return LAP_CHECK_MEMBERS(note, parent, sizeof *note + record_size);
}

static inline uint32_t lap_fault_check(const struct lap_fault *fault)
{
    return LAP_CHECK_MEMBERS(fault, signal, offsetof(struct lap_fault, check));
}

/* Whether this is a whole identity of our version or an earlier one, with every string terminated.
 */
bool lap_identity_is_valid(const struct lap_identity *identity);

#endif
