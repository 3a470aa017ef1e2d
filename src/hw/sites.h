/*
 * One thread's cache of what the image says about each address that the trace visits. It grows with
 * the code that ran, not with the trace, and spares the decoders and views the image's lock.
 */
#ifndef LAP_HW_SITES_H
#define LAP_HW_SITES_H

#include "base/macros.h"
#include "base/map.h"
#include "hw/image.h"
#include "hw/pt/x86.h"

struct lap_hw_site {
    uint64_t address;
    int32_t pid;
    bool named;
    struct lap_hw_place place;
    struct lap_x86_block block;
    const char *label; /* The user's own, with its size; from the pool. */
    size_t label_size;
    struct lap_hw_name name;
    struct lap_hw_site *next; /* With the same key. */
};

/* Set `image` and zero the rest. */
struct lap_hw_sites {
    struct lap_hw_image *image;
    struct lap_map map;
    struct lap_pool pool;
    bool out_of_memory; /* Then sites read as if nothing were mapped there. */
    struct lap_hw_site nowhere;
};

void lap_hw_sites_free(struct lap_hw_sites *sites);

struct lap_hw_site *lap_hw_site_add(struct lap_hw_sites *sites, int32_t pid, uint64_t address,
                                    uint64_t time);

static inline uint64_t lap_hw_site_key(int32_t pid, uint64_t address)
{
    return address ^ (uint64_t)pid << 44;
}

/* Never NULL. It lives as long as the cache. */
static inline struct lap_hw_site *lap_hw_site_at(struct lap_hw_sites *sites, int32_t pid,
                                                 uint64_t address, uint64_t time)
{
    struct lap_hw_site *site = lap_map_get(&sites->map, lap_hw_site_key(pid, address));

    for (; site; site = site->next)
        if (LAP_LIKELY(site->address == address && site->pid == pid &&
                       lap_hw_place_holds(&site->place, time)))
            return site;
    return lap_hw_site_add(sites, pid, address, time);
}

const struct lap_hw_name *lap_hw_site_name(struct lap_hw_sites *sites, struct lap_hw_site *site);

/* The last part of the mapped file's path, or NULL. */
const char *lap_hw_site_module(const struct lap_hw_site *site);

#endif
