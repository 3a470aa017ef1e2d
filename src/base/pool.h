/* Memory that is handed out piece by piece, never moves, and is freed at once. Zeroed is empty. */
#ifndef LAP_BASE_POOL_H
#define LAP_BASE_POOL_H

#include <stddef.h>

struct lap_pool {
    struct lap_pool_block *blocks;
    size_t used;  /* Of the newest block. */
    size_t total; /* Of all blocks, for callers that enforce a limit. */
};

/* Each returns NULL when out of memory. */
void *lap_pool_alloc(struct lap_pool *pool, size_t count, size_t size);    /* Zeroed. */
void *lap_pool_copy(struct lap_pool *pool, const void *data, size_t size); /* A NUL follows it. */
char *lap_pool_string(struct lap_pool *pool, const char *text);
char *lap_pool_format(struct lap_pool *pool, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

#define LAP_POOL_NEW(pool, type, count) ((type *)lap_pool_alloc(pool, count, sizeof(type)))

/* Forgets every piece, and keeps the newest block for reuse. */
void lap_pool_reset(struct lap_pool *pool);
void lap_pool_free(struct lap_pool *pool);

#endif
