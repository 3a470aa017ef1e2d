/*
 * The arena of version 1, as released: never change it. Its tables had fixed sizes and lay whole in
 * its head. Its rings, their records and the items of its tables are valid in version 2 as they
 * are.
 */
#ifndef LAP_ARENA_V1_H
#define LAP_ARENA_V1_H

#include "arena/layout.h"

struct lap_fault_v1 {
    int32_t tid, signal, code, sender;
    uint64_t address, clock_ns;
    uint64_t known, registers[34];
    struct lap_range saved;
    uint32_t check, reserved;
    unsigned char stack[32 << 10];
};

struct lap_arena_v1 {
    struct lap_identity identity;
    uint64_t losses[16];
    uint32_t ring_count, module_count, schemas_used, reserved, undumpable, dumping;
    uint64_t crash_dumped;
    struct lap_fault_v1 fault;
    _Atomic uint32_t events_version;
    char events[2][4096];
    _Alignas(64) _Atomic uint32_t words[16384];
    _Atomic uint8_t out_of_line[16384];
    uint32_t schema_at[16384];
    _Alignas(8) unsigned char schemas[768 << 10];
    struct lap_module_entry modules[512];
    struct lap_range secrets[1024];
    _Alignas(8) unsigned char annex[64 << 10];
    _Alignas(64) struct lap_ring rings[4096];
    _Alignas(8) unsigned char notes[256 << 10];
    struct lap_identity spare_identity;
};

enum {
    LAP_ARENA_V1_SIZE = 29 << 16, /* Its rings start here. */
    LAP_WORD_V1_INLINE = 1,
    /* This much of the head is the same in both versions. */
    LAP_ARENA_COMMON = offsetof(struct lap_arena_v1, fault.saved),
};

_Static_assert(LAP_ARENA_V1_SIZE - sizeof(struct lap_arena_v1) < 1 << 16, "as released");
_Static_assert(sizeof(struct lap_identity) == 7480 && sizeof(struct lap_module_entry) == 512,
               "both versions share these");
_Static_assert(offsetof(struct lap_arena, fault.registers) ==
                   offsetof(struct lap_arena_v1, fault.registers),
               "both versions start alike");

#endif
