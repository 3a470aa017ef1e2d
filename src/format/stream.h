/*
 * The framing of a dump: its metadata's fixed words, its packets and its event headers.
 *
 * format/ defines the dump once, for the writer, the reader and the scrubber. It is headers alone,
 * so that the recorder and the readers can both use it. docs/dump-format.md is the reference.
 */
#ifndef LAP_FORMAT_STREAM_H
#define LAP_FORMAT_STREAM_H

#include <stdint.h>

#define LAP_DUMP_VERSION 1

/* The metadata's first lines, by which the quota knows a dump. */
#define LAP_METADATA_SIGNATURE "/* CTF 1.8 */\n/* A lastlap dump. */\n"

/* Entries of its `env`. Those about one class of events are named event_ID_KEY. */
#define LAP_TRACER_NAME "lastlap"
#define LAP_ENV_VERSION "lastlap_format"
#define LAP_ENV_STREAM "stream_" /* And a number from 0: the name of a file that was written. */
#define LAP_ENV_KIND "kind"
#define LAP_ENV_FORMAT "format"

/* The values of LAP_ENV_KIND, in the order of both LAP_KIND_*_ and enum lap_event_kind. */
static const char *const lap_event_kind_names[] = {"", "burst", "note", "begin", "end"};

/* The last field of an event that can have extras. LAP_EXTRAS_COUNT is the one before. */
#define LAP_EXTRAS "lastlap_extra"
#define LAP_EXTRAS_COUNT LAP_EXTRAS "_count"
#define LAP_EXTRAS_TYPE_PREFIX LAP_EXTRAS "s_"

/* Ends a string that was cut. */
#define LAP_CUT_MARK "\xe2\x80\xa6[cut]"

/* How the packets of a dump, and of most other CTF traces, start. */
#define LAP_CTF_MAGIC 0xc1fc1fc1U

struct lap_dump_packet {
    uint32_t magic, stream_id;
    uint64_t instance;

    uint64_t begin_ns, end_ns, content_bits, packet_bits, sequence, discarded;
    int32_t pid, tid;
    char comm[16];
};

struct __attribute__((packed)) lap_dump_event_header {
    uint16_t id;
    uint32_t time_ns; /* The low half. */
};

/* The same two structures for a CTF reader. The second needs the clock to be declared. */
#define LAP_TRACE_TSDL                                                                             \
    "trace {\n"                                                                                    \
    "    major = 1;\n"                                                                             \
    "    minor = 8;\n"                                                                             \
    "    byte_order = le;\n"                                                                       \
    "    packet.header := struct { u32 magic; u32 stream_id; u64 stream_instance_id; };\n"         \
    "};\n\n"
#define LAP_STREAM_TSDL                                                                            \
    "typealias integer { size = 8; align = 8; signed = false; encoding = UTF8; } := utf8;\n"       \
    "typealias integer { size = 32; align = 8; map = clock.monotonic.value; } := time32;\n"        \
    "typealias integer { size = 64; align = 8; map = clock.monotonic.value; } := time64;\n"        \
    "\n"                                                                                           \
    "stream {\n"                                                                                   \
    "    id = 0;\n"                                                                                \
    "    packet.context := struct {\n"                                                             \
    "        time64 timestamp_begin; time64 timestamp_end; u64 content_size; u64 packet_size;\n"   \
    "        u64 packet_seq_num; u64 events_discarded; i32 _pid; i32 _tid; utf8 _comm[16];\n"      \
    "    };\n"                                                                                     \
    "    event.header := struct { u16 id; time32 timestamp; };\n"                                  \
    "};\n"

#endif
