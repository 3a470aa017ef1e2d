/* A hash map from 64-bit keys to pointers, which it does not own. A zeroed one is empty. */
#ifndef LAP_BASE_MAP_H
#define LAP_BASE_MAP_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct lap_map_slot {
    uint64_t key;
    void *value; /* NULL in a free slot. */
};

struct lap_map {
    struct lap_map_slot *slots;
    size_t count, capacity; /* The capacity is zero or a power of two, and never over half used. */
};

static inline struct lap_map_slot *lap_map_home(const struct lap_map *map, uint64_t key)
{
    return &map->slots[(key * 0x9e3779b97f4a7c15U) >> (64 - __builtin_ctzl(map->capacity))];
}

static inline struct lap_map_slot *lap_map_probe(const struct lap_map *map, uint64_t key)
{
    struct lap_map_slot *slot = lap_map_home(map, key);

    while (slot->value && slot->key != key)
        if (++slot == map->slots + map->capacity)
            slot = map->slots;
    return slot;
}

static inline void *lap_map_get(const struct lap_map *map, uint64_t key)
{
    return map->count ? lap_map_probe(map, key)->value : NULL;
}

/* Adds or replaces; value is not NULL. False when out of memory. */
bool lap_map_put(struct lap_map *map, uint64_t key, void *value);

/* Returns what was stored, or NULL. */
void *lap_map_remove(struct lap_map *map, uint64_t key);

void lap_map_free(struct lap_map *map);

/* Visits the used slots, in no order. The map must not change meanwhile. */
#define LAP_MAP_FOR(slot, map)                                                                     \
    for (struct lap_map_slot * (slot) = lap_map_next(map, NULL); (slot);                           \
         (slot) = lap_map_next(map, slot))
struct lap_map_slot *lap_map_next(const struct lap_map *map, struct lap_map_slot *after);

/* A key for a string of bytes; the same in every run and release. Chain calls through `seed`. */
uint64_t lap_hash(const void *data, size_t size, uint64_t seed);

#endif
