#include "timeline/memory.h"

#include "base/macros.h"
#include "base/search.h"

int lap_saved_memory_add(struct lap_saved_memory *memory, uint64_t address, const void *bytes,
                         size_t size, struct lap_error *err)
{
    struct lap_saved_memory_piece piece = {address, NULL, LAP_MIN(size, UINT64_MAX - address)};

    if (piece.size == 0)
        return 0;
    piece.bytes = lap_pool_copy(&memory->pool, bytes, piece.size);
    return piece.bytes && LAP_VEC_PUSH(&memory->pieces, piece) ? 0 : lap_fail_memory(err);
}

static int add_fields(struct lap_saved_memory *memory, struct lap_fields fields,
                      struct lap_error *err)
{
    int status = 0;

    for (size_t i = 0; i < fields.count && status == 0; i++) {
        if (fields.items[i].class->type != LAP_TYPE_REFERENCE)
            continue;

        const struct lap_reference *reference = fields.items[i].reference;
        status = lap_saved_memory_add(memory, reference->address, reference->bytes, reference->size,
                                      err);

        /* A string that was read to its end had a NUL there, which the dump leaves out. */
        if (status == 0 && reference->string && reference->state <= LAP_STATE_UNVERIFIED &&
            reference->size == reference->length && !fields.items[i].cut)
            status = lap_saved_memory_add(memory, reference->address + reference->size, "", 1, err);
    }
    return status;
}

int lap_saved_memory_add_references(struct lap_saved_memory *memory, const struct lap_event *event,
                                    struct lap_error *err)
{
    int status = add_fields(memory, event->fields, err);

    return status < 0 ? status : add_fields(memory, event->extra, err);
}

int lap_saved_memory_add_process(struct lap_saved_memory *memory, const struct lap_process *process,
                                 struct lap_error *err)
{
    LAP_VEC_FOR (piece, &process->regions) {
        int status = lap_saved_memory_add(memory, piece->address, piece->bytes, piece->size, err);

        if (status < 0)
            return status;
    }
    for (size_t i = 0; i < process->threads.count; i++) {
        struct lap_thread *thread = &process->threads.items[i];

        LAP_VEC_FOR (piece, &thread->stack) {
            int status =
                lap_saved_memory_add(memory, piece->address, piece->bytes, piece->size, err);

            if (status < 0)
                return status;
        }
    }
    return 0;
}

static int compare_addresses(const void *left, const void *right)
{
    const struct lap_saved_memory_piece *a = left, *b = right;

    return (a->address > b->address) - (a->address < b->address);
}

/* Turns pieces into the fewest ranges that cover them. */
static void join_ranges(struct lap_saved_memory *memory)
{
    struct lap_saved_memory_piece *last = memory->pieces.items;

    LAP_VEC_SORT(&memory->pieces, compare_addresses);
    LAP_VEC_FOR (piece, &memory->pieces) {
        if (piece->address - last->address <= last->size)
            last->size = LAP_MAX(last->size, piece->address - last->address + piece->size);
        else
            *++last = *piece;
    }
    memory->pieces.count = (size_t)(last - memory->pieces.items) + 1;
}

int lap_saved_memory_seal(struct lap_saved_memory *memory, struct lap_error *err)
{
    LAP_SCOPED(lap_saved_memory_free) struct lap_saved_memory sealed = {0};

    if (memory->pieces.count == 0)
        return 0;
    if (!LAP_VEC_RESERVE(&sealed.pieces, memory->pieces.count))
        return lap_fail_memory(err);
    LAP_VEC_FOR (piece, &memory->pieces)
        sealed.pieces.items[sealed.pieces.count++] = *piece;
    join_ranges(&sealed);

    LAP_VEC_FOR (range, &sealed.pieces) {
        range->bytes = LAP_POOL_NEW(&sealed.pool, uint8_t, range->size);
        if (!range->bytes)
            return lap_fail_memory(err);
    }
    LAP_VEC_FOR (piece, &memory->pieces) {
        const struct lap_saved_memory_piece *range = lap_saved_memory_next(&sealed, piece->address);

        if (range)
            memcpy((uint8_t *)range->bytes + (piece->address - range->address), piece->bytes,
                   piece->size);
    }

    struct lap_saved_memory unsealed = *memory;
    *memory = sealed;
    sealed = unsealed;
    return 0;
}

int lap_saved_memory_gather(struct lap_saved_memory *memory, struct lap_source *source,
                            const struct lap_process *process, struct lap_error *err)
{
    const struct lap_event *event;
    int status;

    while ((status = source->next(source, &event, err)) > 0) {
        if (event->class->trace->process != process)
            continue;
        status = lap_saved_memory_add_references(memory, event, err);
        if (status < 0)
            break;
    }
    if (status == 0)
        status = lap_saved_memory_add_process(memory, process, err);
    return status < 0 ? status : lap_saved_memory_seal(memory, err);
}

const struct lap_saved_memory_piece *lap_saved_memory_next(const struct lap_saved_memory *memory,
                                                           uint64_t address)
{
    size_t low =
        LAP_PARTITION(i, memory->pieces.count,
                      memory->pieces.items[i].address + memory->pieces.items[i].size <= address);

    return low < memory->pieces.count ? &memory->pieces.items[low] : NULL;
}

size_t lap_saved_memory_read(const struct lap_saved_memory *memory, uint64_t address, void *out,
                             size_t size)
{
    const struct lap_saved_memory_piece *piece = lap_saved_memory_next(memory, address);

    if (!piece || piece->address > address || size == 0)
        return 0;

    size_t skipped = address - piece->address;
    size = LAP_MIN(size, piece->size - skipped);
    memcpy(out, piece->bytes + skipped, size);
    return size;
}

void lap_saved_memory_free(struct lap_saved_memory *memory)
{
    LAP_VEC_FREE(&memory->pieces);
    lap_pool_free(&memory->pool);
}
