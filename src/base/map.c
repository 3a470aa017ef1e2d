#include "base/map.h"

#include <stdlib.h>

static bool grow(struct lap_map *map)
{
    struct lap_map grown = {.count = map->count,
                            .capacity = map->capacity ? map->capacity * 2 : 16};

    grown.slots = calloc(grown.capacity, sizeof *grown.slots);
    if (!grown.slots)
        return false;
    LAP_MAP_FOR (slot, map)
        *lap_map_probe(&grown, slot->key) = *slot;
    free(map->slots);
    *map = grown;
    return true;
}

bool lap_map_put(struct lap_map *map, uint64_t key, void *value)
{
    if (map->count >= map->capacity / 2 && !grow(map))
        return false;

    struct lap_map_slot *slot = lap_map_probe(map, key);
    map->count += !slot->value;
    *slot = (struct lap_map_slot){key, value};
    return true;
}

void *lap_map_remove(struct lap_map *map, uint64_t key)
{
    void *value = lap_map_get(map, key);

    if (!value)
        return NULL;

    /* Move later entries back over the hole, so that no probe stops short of its key. */
    size_t mask = map->capacity - 1;
    size_t hole = (size_t)(lap_map_probe(map, key) - map->slots);
    for (size_t i = (hole + 1) & mask; map->slots[i].value; i = (i + 1) & mask) {
        size_t home = (size_t)(lap_map_home(map, map->slots[i].key) - map->slots);

        if (((i - home) & mask) >= ((i - hole) & mask)) {
            map->slots[hole] = map->slots[i];
            hole = i;
        }
    }
    map->slots[hole].value = NULL;
    map->count--;
    return value;
}

void lap_map_free(struct lap_map *map)
{
    free(map->slots);
    *map = (struct lap_map){0};
}

struct lap_map_slot *lap_map_next(const struct lap_map *map, struct lap_map_slot *after)
{
    for (size_t i = after ? (size_t)(after - map->slots) + 1 : 0; i < map->capacity; i++)
        if (map->slots[i].value)
            return &map->slots[i];
    return NULL;
}

uint64_t lap_hash(const void *data, size_t size, uint64_t seed)
{
    /* FNV-1a. */
    uint64_t hash = seed ^ 0xcbf29ce484222325U;

    for (size_t i = 0; i < size; i++)
        hash = (hash ^ ((const uint8_t *)data)[i]) * 0x100000001b3U;
    return hash;
}
