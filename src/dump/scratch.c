#include "dump/scratch.h"

#include "base/macros.h"

#include <stdatomic.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <unistd.h>

#ifndef MADV_POPULATE_WRITE
#define MADV_POPULATE_WRITE 23
#endif

enum {
    SHARED_BLOCK = 256 << 10,
    OWN_BLOCK_FROM = 64 << 10, /* From this size on, a piece is a mapping of its own. */
    HUGE_PAGE = 2 << 20,
};

struct lap_scratch_block {
    struct lap_scratch_block *next;
    size_t size;
    _Alignas(64) unsigned char bytes[];
};

void *lap_scratch_place(size_t size)
{
    static _Atomic uint64_t used;
    /* A quarter to a half of the way up to the main stack, in an address space of any size. */
    uint64_t quarter = getauxval(AT_RANDOM) / 4;
    uint64_t offset = atomic_fetch_add(&used, LAP_ROUND_UP(size, HUGE_PAGE)) % (quarter + 1);

    return (void *)(uintptr_t)((quarter + offset) / HUGE_PAGE * HUGE_PAGE);
}

/* Page faults are most of what a large dump costs. */
static void prefer_huge_pages(struct lap_scratch_block *block, size_t size)
{
    if (size >= HUGE_PAGE)
        madvise(block, size, MADV_HUGEPAGE);
}

static void *take_reserve(struct lap_scratch *scratch, size_t size)
{
    size_t start = LAP_ROUND_UP(scratch->reserve_used, 64);

    if (start > scratch->reserve.size || size > scratch->reserve.size - start) {
        scratch->exhausted = true;
        return NULL;
    }
    scratch->reserve_used = start + size;
    return (void *)(uintptr_t)(scratch->reserve.start + start);
}

static void *map_block(struct lap_scratch *scratch, size_t size, bool sparse)
{
    struct lap_scratch_block *block = MAP_FAILED;
    size_t total;

    if (!__builtin_add_overflow(size, sizeof *block, &total))
        block = mmap(lap_scratch_place(total), total, PROT_READ | PROT_WRITE,
                     MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (block == MAP_FAILED)
        return take_reserve(scratch, size);
    if (sparse)
        madvise(block, total, MADV_NOHUGEPAGE);
    else
        prefer_huge_pages(block, total);
    block->next = scratch->blocks;
    block->size = total;
    scratch->blocks = block;
    return block->bytes;
}

void *lap_scratch_alloc_sparse(struct lap_scratch *scratch, size_t size)
{
    return map_block(scratch, size, true);
}

void *lap_scratch_alloc(struct lap_scratch *scratch, size_t size)
{
    if (size >= OWN_BLOCK_FROM)
        return map_block(scratch, size, false);
    size = LAP_ROUND_UP(size + !size, 16);
    if (size > scratch->spare_size) {
        unsigned char *bytes = map_block(scratch, SHARED_BLOCK, false);

        if (!bytes)
            return NULL;
        scratch->spare = bytes;
        scratch->spare_size = SHARED_BLOCK;
    }
    scratch->spare += size;
    scratch->spare_size -= size;
    return scratch->spare - size;
}

void lap_scratch_populate(void *bytes, size_t size)
{
    size_t before = (uintptr_t)bytes % (size_t)getpagesize();

    /* One call in place of a fault for each page. Linux has had it since 5.14. */
    if (madvise((char *)bytes - before, before + size, MADV_POPULATE_WRITE) < 0)
        memset(bytes, 0, size);
}

void lap_scratch_free(struct lap_scratch *scratch)
{
    while (scratch->blocks) {
        struct lap_scratch_block *block = scratch->blocks;

        scratch->blocks = block->next;
        munmap(block, block->size);
    }
    if (scratch->reserve_used)
        memset((void *)(uintptr_t)scratch->reserve.start, 0, scratch->reserve_used);
    *scratch = (struct lap_scratch){.reserve = scratch->reserve};
}

struct lap_scratch lap_scratch_borrow(const struct lap_scratch *lender)
{
    uint64_t used = LAP_MIN(LAP_ROUND_UP(lender->reserve_used, 64), lender->reserve.size);

    return (struct lap_scratch){
        .reserve = {lender->reserve.start + used, lender->reserve.size - used}};
}

void lap_scratch_return(struct lap_scratch *lender, struct lap_scratch *borrower)
{
    lender->exhausted |= borrower->exhausted;
    lap_scratch_free(borrower);
}

/* NULL unless the bytes are a mapping of their own, and it can grow. */
static void *remap_block(struct lap_scratch *scratch, const void *bytes, size_t size)
{
    struct lap_scratch_block **link = &scratch->blocks;

    while (*link && (*link)->bytes != bytes)
        link = &(*link)->next;
    if (!*link)
        return NULL;
    size += sizeof **link;

    struct lap_scratch_block *block = mremap(*link, (*link)->size, size, MREMAP_MAYMOVE);
    if (block == MAP_FAILED)
        return NULL;
    prefer_huge_pages(block, size);
    block->size = size;
    *link = block;
    return block->bytes;
}

void *lap_scratch_grow(struct lap_scratch *scratch, void *items, size_t *capacity, size_t item_size)
{
    size_t old_size = *capacity * item_size, count = *capacity ? *capacity * 4 : 16;
    void *grown =
        old_size >= OWN_BLOCK_FROM ? remap_block(scratch, items, count * item_size) : NULL;

    if (!grown) {
        grown = lap_scratch_alloc(scratch, count * item_size);
        if (!grown)
            return items;
        if (old_size)
            memcpy(grown, items, old_size);
    }
    *capacity = count;
    return grown;
}

/* A radix sort, which skips the bytes in which no two keys differ. */
bool lap_sort(struct lap_scratch *scratch, struct lap_sort_item *items, size_t count)
{
    struct lap_sort_item *from = items, *to = LAP_SCRATCH_NEW(scratch, struct lap_sort_item, count);
    uint64_t differing = 0;

    if (!to)
        return false;
    for (size_t i = 1; i < count; i++)
        differing |= items[i].key ^ items[0].key;
    for (unsigned shift = 0; shift < 64; shift += 8) {
        size_t starts[257] = {0};

        if (!(differing >> shift & 0xff))
            continue;
        for (size_t i = 0; i < count; i++)
            starts[(from[i].key >> shift & 0xff) + 1]++;
        for (size_t digit = 1; digit < 256; digit++)
            starts[digit] += starts[digit - 1];
        for (size_t i = 0; i < count; i++)
            to[starts[from[i].key >> shift & 0xff]++] = from[i];

        struct lap_sort_item *sorted = to;
        to = from;
        from = sorted;
    }
    if (from != items)
        memcpy(items, from, count * sizeof *items);
    return true;
}
