#include "base/pool.h"

#include "base/macros.h"

#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    SMALLEST_BLOCK = 1024,
    LARGEST_STEP = 1 << 20
};

struct lap_pool_block {
    struct lap_pool_block *older;
    size_t size;
    _Alignas(max_align_t) unsigned char bytes[];
};

static void *take(struct lap_pool *pool, size_t size)
{
    if (size > SIZE_MAX / 2)
        return NULL;
    size = LAP_ROUND_UP(size, _Alignof(max_align_t));
    if (!pool->blocks || size > pool->blocks->size - pool->used) {
        size_t step = LAP_MIN(pool->total + SMALLEST_BLOCK, LARGEST_STEP);
        size_t room = LAP_MAX(size, step);
        struct lap_pool_block *block = malloc(sizeof *block + room);

        if (!block)
            return NULL;
        block->older = pool->blocks;
        block->size = room;
        *pool = (struct lap_pool){.blocks = block, .total = pool->total + room};
    }
    pool->used += size;
    return pool->blocks->bytes + pool->used - size;
}

void *lap_pool_alloc(struct lap_pool *pool, size_t count, size_t size)
{
    size_t total;
    void *piece = __builtin_mul_overflow(count, size, &total) ? NULL : take(pool, total);

    return piece ? memset(piece, 0, total) : NULL;
}

void *lap_pool_copy(struct lap_pool *pool, const void *data, size_t size)
{
    char *copy = size < SIZE_MAX ? take(pool, size + 1) : NULL;

    if (!copy)
        return NULL;
    if (size)
        memcpy(copy, data, size);
    copy[size] = '\0';
    return copy;
}

char *lap_pool_string(struct lap_pool *pool, const char *text)
{
    return lap_pool_copy(pool, text, strlen(text));
}

char *lap_pool_format(struct lap_pool *pool, const char *format, ...)
{
    va_list args;

    va_start(args, format);
    int length = vsnprintf(NULL, 0, format, args);
    va_end(args);

    char *text = length < 0 ? NULL : take(pool, (size_t)length + 1);
    if (!text)
        return NULL;
    va_start(args, format);
    vsnprintf(text, (size_t)length + 1, format, args);
    va_end(args);
    return text;
}

static void free_blocks(struct lap_pool_block *block)
{
    while (block) {
        struct lap_pool_block *older = block->older;

        free(block);
        block = older;
    }
}

void lap_pool_reset(struct lap_pool *pool)
{
    if (!pool->blocks)
        return;
    free_blocks(pool->blocks->older);
    pool->blocks->older = NULL;
    pool->used = 0;
    pool->total = pool->blocks->size;
}

void lap_pool_free(struct lap_pool *pool)
{
    free_blocks(pool->blocks);
    *pool = (struct lap_pool){0};
}
