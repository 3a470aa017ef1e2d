/*
 * The arena, version 2: a file that holds one process's rings and all that is needed to decode
 * them. It starts with a struct lap_arena, the head. Rings, and the further parts of tables that
 * have outgrown the head, follow in the order in which they were claimed; each is a mapping of its
 * own. docs/architecture.md has a diagram, and v1.h the earlier layout.
 *
 * Any byte of it may have been hit by a wild write. So the recorder never takes an address or a
 * size from it, whatever is written once carries a checksum, and readers check everything.
 */
#ifndef LAP_ARENA_LAYOUT_H
#define LAP_ARENA_LAYOUT_H

#include <lastlap.h>

#include "arena/late.h"

#include <stdatomic.h>
#include <stdbool.h>

#define LAP_ARENA_MAGIC "lastlap arena\n\0"
#define LAP_ARENA_VERSION 2
#define LAP_ARENA_SUFFIX ".arena"
/* An arena is made under this suffix, and /proc/PID/maps and cores go on showing it. */
#define LAP_ARENA_NEW_SUFFIX ".new"

enum {
    LAP_ARENA_ALIGNMENT = 64 << 10, /* The largest page size. */
    LAP_PACKET_SIZE = 16 << 10,     /* The smallest; what follows the head is aligned to this. */
    LAP_MAX_PACKET_SHIFT = 2,
    LAP_MAX_PACKET_SIZE = LAP_PACKET_SIZE << LAP_MAX_PACKET_SHIFT,
    LAP_MIN_RING = 32 << 10,
    LAP_MAX_RING = 1 << 30,
    LAP_MAX_RINGS = 4096,
    LAP_MAX_SCHEMAS = LAP_IDS_,
    LAP_PROGRAM_FIELDS = 16,
    LAP_MAX_FIELDS = LAP_PROGRAM_FIELDS + 1, /* A macro may add one. */
    LAP_MAX_MODULES = 512,
    LAP_MAX_SECRETS = 1024,
    LAP_MAX_RULES = 4096, /* Bytes of one setting's text. */
    LAP_MAX_PATH = 1024,
    LAP_COMM_SIZE = 16,
    LAP_REGISTER_SLOTS = 34,
};

/* One moment on both clocks. Where the counter is not usable, it is the clock. */
struct lap_instant {
    uint64_t counter;
    uint64_t clock_ns; /* CLOCK_MONOTONIC */
};

struct lap_range {
    uint64_t start, size;
};

/* Who recorded, and how the dump should be made. It is the same in every version. */
struct lap_identity {
    char magic[16];
    uint32_t version;
    uint32_t check;   /* Of all that follows. */
    uint64_t address; /* Of the struct lap_arena in its process. */
    int32_t pid;      /* As the process itself sees it. */
    uint32_t uid;
    uint64_t pid_namespace; /* The inode of /proc/self/ns/pid, or 0. */
    uint32_t arch;          /* enum lap_arch */
    uint32_t flags;         /* Of struct lap_config. */
    struct lap_instant start;
    uint64_t ns_per_tick; /* 32.32 fixed point. */
    int64_t wall_offset_ns;
    uint64_t ref_budget, quota;
    struct lap_range environment; /* From argc on the first stack to the end of the strings. */
    struct lap_range arguments;   /* The part of that which may be dumped: argv's strings. */
    char boot_id[40];
    char hostname[72];
    char program[64];
    char executable[LAP_MAX_PATH];
    char path[LAP_MAX_PATH]; /* Of this file; empty for an anonymous arena. */
    char dump_dir[LAP_MAX_PATH];
    char refs[LAP_MAX_RULES];
};

/*
 * A ring is `packet_count` packets; the one with sequence number n is at n % packet_count. A packet
 * is this header and then records, each of which starts with a u32: id << 16 | its whole size. All
 * but bursts and extras go on with a u32, the counter less that of the latest instant before them.
 */
struct lap_packet {
    _Atomic uint64_t sequence; /* From 1. It is 0 while the header is being replaced. */
    struct lap_instant start;
    uint32_t packet_count; /* With this a ring can be found without its entry. */
    uint32_t origin;       /* What `published` was while the packet was empty. */
    int32_t tid;
    char comm[LAP_COMM_SIZE];
    uint32_t check;     /* Of all but `published`. */
    uint32_t published; /* The whole records take this many bytes, less `origin`. */
    uint16_t shift;     /* The packet's size is LAP_PACKET_SIZE << shift. */
    uint16_t rare;      /* 1 in the packets that follow a ring and hold its rare events. */
    unsigned char records[];
};

enum {
    LAP_PACKET_ROOM = LAP_PACKET_SIZE - sizeof(struct lap_packet) /* In the smallest. */
};

/* Ids below the first schema's. */
enum {
    LAP_ID_INSTANT = 1,           /* A struct lap_instant. */
    LAP_ID_TICK = 2,              /* The same, and the thread's time for the bursts that follow. */
    LAP_ID_CLOCK = LAP_ID_CLOCK_, /* That time as a u32, as an event has it. */
    LAP_ID_BURST = 4,             /* Network packets: see burst.h. */
    LAP_ID_PADDING = 5,
    LAP_FIRST_SCHEMA = 8,
};

/*
 * A ring is followed by packets of LAP_PACKET_SIZE that hold what record/rare.h saves from it, in
 * no order. There each event is this and then its records, unaligned. In place of records a gap has
 * only a u32, id << 16: this event of the id was not saved, so the earlier ones do not count.
 */
struct lap_rare_entry {
    struct lap_instant base;
    uint32_t ticks;    /* The event's time, since `base`. */
    uint32_t number;   /* Among the thread's events with its id. */
    uint32_t sequence; /* The low half of that of the packet which it was in, */
    uint16_t offset;   /* and its place among the records there. */
    uint16_t size;     /* Of its records. */
};

enum {
    LAP_RARE_ROOM = LAP_PACKET_ROOM - sizeof(struct lap_rare_entry),
    LAP_MIN_RARE = 3 * LAP_PACKET_SIZE,
    LAP_MAX_RARE = 16 << 20,
};

struct lap_ring_place {
    uint64_t offset; /* In the file; 0 if the ring had to be put in private memory. */
    uint64_t address;
    uint32_t packet_count;
    uint32_t check;
};

/* A cache line, so that threads share none. */
struct lap_ring {
    struct lap_ring_place place;
    _Atomic uint64_t sequence;   /* Of the newest packet. */
    _Atomic uint64_t heartbeats; /* Counts calls of lap_heartbeat(); 0 if `tid` never made one. */
    _Atomic int32_t tid;         /* The latest owner, which may have ended. */
    uint16_t shift;              /* As in its packets. */
    uint16_t rare_count;         /* Packets of rare events, of LAP_PACKET_SIZE each. */
    uint64_t moved_from;         /* The offset that it had until the file could not hold it. */
    uint32_t reserved[2];
};

/* Without its packets of rare events. */
static inline uint64_t lap_ring_size(const struct lap_ring *ring)
{
    return (uint64_t)ring->place.packet_count * LAP_PACKET_SIZE << ring->shift % 4;
}

struct lap_module_entry {
    _Atomic uint32_t check; /* Of all that follows; stored last. */
    uint32_t build_id_size;
    uint64_t start, end, bias, since_ns;
    unsigned char build_id[40];
    char path[432];
};

/* Followed by one record, and padded to 8 bytes. */
struct lap_note {
    uint32_t size;          /* Of the record. */
    _Atomic uint32_t check; /* Of all that follows, and the record; stored last. */
    uint32_t parent;        /* For an extra, 1 + the offset of its note. */
    int32_t tid;
    struct lap_instant time;
    char comm[LAP_COMM_SIZE];
};

/* A fatal signal, noted before anything that could keep the process from dumping it. */
struct lap_fault {
    _Atomic int32_t tid; /* 0: none. */
    int32_t signal, code, sender;
    uint64_t address, clock_ns;
    uint64_t known, registers[LAP_REGISTER_SLOTS];
    uint64_t thread_pointer;
    int32_t error;
    uint32_t flags;
    char comm[LAP_COMM_SIZE];
    char message[512];
    struct lap_range saved; /* Which memory `stack` holds; perhaps none. */
    uint32_t check;         /* Of all above but tid. */
    uint32_t reserved;
    unsigned char stack[32 << 10];
};

#define LAP_CRASH_DUMPED UINT64_C(0x2e6465706d7564)

enum lap_loss_counter {
    LAP_LOST_NO_RING,
    LAP_LOST_NO_SCHEMA,
    LAP_LOST_EXTRAS,
    LAP_LOST_NOTES, /* Not kept apart, for want of room. */
    LAP_LOST_MODULES,
    LAP_LOST_TRIGGERS,
    LAP_LOST_PACKETS,
    LAP_LOST_SPANS,
    LAP_LOSS_COUNTERS = 16,
};

/* What grows with the program. tables.h says how a table is divided into parts. */
enum lap_table {
    LAP_TABLE_WORDS, /* By id, the u32 that tracepoints load: see switches.h. */
    LAP_TABLE_INDEX, /* By id, a u32: 1 + the schema's offset, and perhaps LAP_INDEX_OUT_OF_LINE. */
    LAP_TABLE_SCHEMAS,     /* See schema.c. */
    LAP_TABLE_MODULES,     /* struct lap_module_entry */
    LAP_TABLE_RINGS,       /* struct lap_ring */
    LAP_TABLE_NOTES,       /* struct lap_note */
    LAP_TABLE_ANNEX,       /* Where another tracer's buffers are. It has only LAP_ANNEX_PART. */
    LAP_TABLE_ANNOTATIONS, /* See annotations.h. It has only LAP_ANNOTATIONS_PART. */
    LAP_TABLES
};

#define LAP_INDEX_OUT_OF_LINE (UINT32_C(1) << 31)

enum {
    LAP_TABLE_PARTS = 15,
    LAP_FIRST_PART_SIZE = 8 << 10,
    LAP_ANNEX_PART = 3,
    LAP_ANNEX_SIZE = LAP_FIRST_PART_SIZE << LAP_ANNEX_PART,
    LAP_ANNEX_OFFSET = LAP_ANNEX_SIZE - LAP_FIRST_PART_SIZE,
    LAP_ANNOTATIONS_PART = 2,
    LAP_ANNOTATIONS_SIZE = LAP_FIRST_PART_SIZE << LAP_ANNOTATIONS_PART,
    LAP_ANNOTATIONS_OFFSET = LAP_ANNOTATIONS_SIZE - LAP_FIRST_PART_SIZE,
    LAP_NOTES_SIZE = 256 << 10,
};

struct lap_part_place {
    uint64_t offset; /* In the file; 0 if the part had to be put in anonymous memory. */
    uint64_t address;
    uint32_t reserved;
    uint32_t check;
};

struct lap_arena {
    /* Up to fault.registers, each member is where version 1 has it. */
    struct lap_identity identity;
    _Atomic uint64_t losses[LAP_LOSS_COUNTERS];
    _Atomic uint32_t ring_count, module_count, schemas_used, reserved;
    _Atomic uint32_t undumpable;   /* As last seen: no memory may leave the process. */
    _Atomic uint32_t dumping;      /* How many dumps the process itself is making now. */
    _Atomic uint64_t crash_dumped; /* LAP_CRASH_DUMPED: it dumped its crash; recover nothing. */
    struct lap_fault fault;

    /* The globs that say which events are on are events[events_version & 1]. */
    _Atomic uint32_t events_version;
    char events[2][LAP_MAX_RULES];
    struct lap_range secrets[LAP_MAX_SECRETS]; /* A free one has size 0. */

    /* What follows reads as zero in an arena of version 1. */
    struct lap_late_flags late;
    uint64_t environ_address; /* Of the variable `environ`. */

    struct lap_part_place places[LAP_TABLES][LAP_TABLE_PARTS];
    _Alignas(64) unsigned char first_parts[LAP_TABLE_ANNEX][LAP_FIRST_PART_SIZE];

    /* Far from the originals, so that one wild write does not take both. */
    struct lap_part_place spare_places[LAP_TABLES][LAP_TABLE_PARTS];
    struct lap_identity spare_identity;
};

enum {
    LAP_ARENA_SIZE = (sizeof(struct lap_arena) + LAP_PACKET_SIZE - 1) & -LAP_PACKET_SIZE
};

_Static_assert(sizeof(struct lap_packet) == 64 && sizeof(struct lap_ring) == 64, "a cache line");
_Static_assert(LAP_ARENA_SIZE <= 160 << 10, "an arena with the smallest ring fits 256 KiB");

#endif
