#include "hw/sites.h"

/* How many of the things that were at one address over time are remembered. */
#define MAX_CHAIN 8

void lap_hw_sites_free(struct lap_hw_sites *sites)
{
    lap_map_free(&sites->map);
    lap_pool_free(&sites->pool);
}

struct lap_hw_site *lap_hw_site_add(struct lap_hw_sites *sites, int32_t pid, uint64_t address,
                                    uint64_t time)
{
    struct lap_hw_site *site = LAP_POOL_NEW(&sites->pool, struct lap_hw_site, 1);
    uint64_t key = lap_hw_site_key(pid, address);
    struct lap_hw_site *older = lap_map_get(&sites->map, key);

    if (!site || !lap_map_put(&sites->map, key, site)) {
        sites->out_of_memory = true;
        sites->nowhere = (struct lap_hw_site){address, pid};
        return &sites->nowhere;
    }
    *site = (struct lap_hw_site){
        .address = address,
        .pid = pid,
        .place = lap_hw_image_place(sites->image, pid, address, time),
        .next = older,
    };
    for (unsigned length = 2; older; older = older->next)
        if (length++ == MAX_CHAIN)
            older->next = NULL;
    return site;
}

const struct lap_hw_name *lap_hw_site_name(struct lap_hw_sites *sites, struct lap_hw_site *site)
{
    if (!site->named)
        site->name = lap_hw_image_name(sites->image, &site->place);
    site->named = true;
    return &site->name;
}

const char *lap_hw_site_module(const struct lap_hw_site *site)
{
    return site->place.mapping ? basename(site->place.mapping->path) : NULL;
}
