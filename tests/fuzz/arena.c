/*
 * Whatever an arena holds, it gives a dump that reads back without damage.
 *
 * An arena is mostly zeros, so the input is a byte of flags and then patches: u32 offset, u16 size,
 * bytes. Checksums are mended afterwards, as a hostile owner would, unless a flag says otherwise.
 */
#include "arena/check.h"
#include "arena/schema.h"
#include "base/cursor.h"
#include "base/macros.h"
#include "input_file.h"
#include "supervise/writing.h"

#include <assert.h>
#include <errno.h>
#include <lastlap/read.h>

enum {
    KEEP_CHECKS = 1,
    ALIVE = 2,
    PACKETS = 8,
    PAGE = 4096
};

/* A patch at this offset is a schema, whose checksum only the arena's own code can make. */
#define SCHEMA_OFFSET UINT32_MAX

static union {
    struct lap_arena arena;
    unsigned char bytes[LAP_ARENA_SIZE + PACKETS * LAP_PACKET_SIZE];
} image;

static struct lap_tables tables;
static struct lap_schema_set schemas;

static void read_image(struct lap_memory *self, struct lap_read *reads, size_t count)
{
    (void)self;
    for (struct lap_read *read = reads; read < reads + count; read++) {
        read->got =
            read->address < sizeof image ? LAP_MIN(read->size, sizeof image - read->address) : 0;
        if (read->got)
            memcpy(read->into, image.bytes + read->address, read->got);
    }
}

/* Every page is readable up to its end, and no further. */
static void read_process(struct lap_memory *self, struct lap_read *reads, size_t count)
{
    (void)self;
    for (struct lap_read *read = reads; read < reads + count; read++) {
        read->got = LAP_MIN(read->size, PAGE - read->address % PAGE);
        memset(read->into, (int)(read->address % 7), read->got);
    }
}

static void add_schema(struct lap_cursor bytes)
{
    struct lap_schema schema = {.kind = lap_cursor_u8(&bytes)};

    schema.name = lap_text_of(lap_cursor_string(&bytes));
    schema.format = lap_text_of(lap_cursor_string(&bytes));
    while (lap_cursor_left(&bytes) && schema.count < LAP_MAX_FIELDS) {
        struct lap_schema_field *field = &schema.fields[schema.count++];

        field->type = lap_cursor_u8(&bytes);
        field->name = lap_text_of(lap_cursor_string(&bytes));
        field->c_type = lap_text_of(lap_cursor_string(&bytes));
    }
    if (!bytes.overrun)
        lap_schema_add(&tables, &schemas, &schema);
}

static void apply_patches(struct lap_cursor *input)
{
    memset(&image, 0, sizeof image);
    memset(&schemas, 0, sizeof schemas);
    lap_tables_attach(&tables, &image.arena);
    while (lap_cursor_left(input)) {
        uint32_t offset = lap_cursor_u32(input);
        struct lap_cursor patch = lap_cursor_slice(input, lap_cursor_u16(input));

        if (offset == SCHEMA_OFFSET)
            add_schema(patch);
        else if (offset < sizeof image)
            lap_cursor_copy(&patch, image.bytes + offset,
                            LAP_MIN(patch.size, sizeof image - offset));
    }
}

static void mend_checks(struct lap_arena *arena)
{
    arena->identity.check = lap_identity_check(&arena->identity);
    arena->fault.check = lap_fault_check(&arena->fault);
    for (size_t i = 0; i < PACKETS; i++) {
        struct lap_packet *packet = (void *)(image.bytes + LAP_ARENA_SIZE + i * LAP_PACKET_SIZE);
        struct lap_ring *ring = LAP_TABLE_ITEM(&tables, LAP_TABLE_RINGS, struct lap_ring, i);
        struct lap_module_entry *module =
            LAP_TABLE_ITEM(&tables, LAP_TABLE_MODULES, struct lap_module_entry, i);

        packet->check = lap_packet_check(packet);
        ring->place.check = lap_ring_place_check(&ring->place);
        module->check = lap_module_check(module);
        for (size_t table = 0; table < LAP_TABLES; table++)
            if (arena->places[table][i].check)
                arena->places[table][i].check = lap_part_place_check(&arena->places[table][i]);
    }
}

static void read_back(const char *path)
{
    struct lap_reader *reader = NULL;
    const struct lap_event *event;
    struct lap_error err;
    int status = lap_reader_open(path, &reader, &err);

    while (status >= 0 && (status = lap_reader_next(reader, &event, &err)) > 0)
        ;
    if (status < 0 || lap_reader_damage(reader, &err)) {
        fprintf(stderr, "%s: %s\n", err.path, err.message);
        abort();
    }
    lap_reader_close(reader);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct lap_cursor input = lap_cursor_over(data, size);
    uint8_t flags = lap_cursor_u8(&input);
    char folder[] = "/dev/shm/lastlap.fuzz.XXXXXX";
    struct lap_dump_result result;
    struct lap_dump_request request = {
        .no_sync = true,
        .arena_file = &(struct lap_memory){read_image},
        .memory = flags & ALIVE ? &(struct lap_memory){read_process} : NULL,
        .running = flags & ALIVE,
        .causes = &(struct lap_dump_cause){"killed", "", -1},
        .cause_count = 1,
        .folder = mkdtemp(folder),
        .ref_budget = 1 << 20,
    };

    assert(request.folder);
    apply_patches(&input);
    if (!(flags & KEEP_CHECKS))
        mend_checks(&image.arena);

    int status = lap_dump_write(&request, &result);
    assert(status == 0 || status == -EPROTO);
    if (status == 0)
        read_back(result.path);
    lap_folder_remove(folder);
    return 0;
}
