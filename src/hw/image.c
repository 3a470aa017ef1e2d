#include "hw/image.h"

#include "base/macros.h"
#include "base/map.h"
#include "base/search.h"

#include <pthread.h>
#include <stdio.h>

#define PAGE_MASK (~UINT64_C(4095))
#define MAX_ANCESTORS 64

/* A process gets a new address space: its parent's at a fork, and an empty one at an exec. */
struct renewal {
    int32_t pid, parent;
    uint64_t time;
};

struct lap_hw_image {
    const struct lap_hw_recording *recording;
    struct lap_problems *problems;
    LAP_VEC(struct lap_hw_region) regions;
    LAP_VEC(struct renewal) renewals;
    char *cache;

    pthread_mutex_t lock; /* For the members below, and for `problems`. */
    struct lap_symbols *symbols;
    struct lap_map warned; /* By a hash of the path. */
};

static void warn_of_missing(struct lap_hw_image *image, const struct lap_hw_mapping *mapping)
{
    uint64_t key = lap_hash(mapping->path, strlen(mapping->path), 0);
    char hex[2 * LAP_HW_BUILD_ID_MAX + 1] = "";

    bool decodes = image->recording->kind != LAP_HW_NONE;

    /* Samples need only names, which the kernel's come by otherwise, and memory never has. */
    if (!decodes &&
        (mapping->pid == LAP_UNKNOWN || mapping->path[0] != '/' || mapping->path[1] == '/'))
        return;
    if (lap_map_get(&image->warned, key) || !lap_map_put(&image->warned, key, image))
        return;
    for (size_t i = 0; i < mapping->build_id_size; i++)
        snprintf(hex + 2 * i, 3, "%02x", mapping->build_id[i]);
    lap_problem(image->problems, LAP_WARNING, image->recording->path, LAP_NO_OFFSET,
                "cannot find %s%s%s, so %s", mapping->path, *hex ? " with build-id " : "", hex,
                decodes ? "the trace through it cannot be decoded" : "its functions have no names");
}

static struct lap_binary *find_code(struct lap_hw_image *image, const char *path,
                                    const struct lap_hw_mapping *mapping)
{
    struct lap_binary *binary =
        path ? lap_symbols_find(image->symbols, path, mapping->build_id, mapping->build_id_size)
             : NULL;

    return binary && lap_binary_path(binary) ? binary : NULL;
}

static struct lap_binary *find_quietly(struct lap_hw_image *image,
                                       const struct lap_hw_mapping *mapping)
{
    struct lap_binary *binary = find_code(image, mapping->copy, mapping);

    return binary ? binary : find_code(image, mapping->path, mapping);
}

struct lap_binary *lap_hw_image_binary(struct lap_hw_image *image,
                                       const struct lap_hw_mapping *mapping)
{
    struct lap_binary *binary = find_quietly(image, mapping);

    if (!binary)
        warn_of_missing(image, mapping);
    return binary;
}

static bool add_region(struct lap_hw_image *image, const struct lap_hw_mapping *mapping,
                       uint64_t start, uint64_t size, uint64_t offset)
{
    struct lap_hw_region region = {mapping, start, start + LAP_MIN(size, UINT64_MAX - start),
                                   offset};

    return !size || LAP_VEC_PUSH(&image->regions, region);
}

static bool add_mapping(struct lap_hw_image *image, const struct lap_hw_mapping *mapping)
{
    struct lap_binary *binary = mapping->whole_file ? find_quietly(image, mapping) : NULL;
    struct lap_segment segment;

    if (!binary || !lap_binary_segment(binary, 0, &segment)) {
        /* With no size, the trace can never be seen to enter it. */
        if (mapping->whole_file && !mapping->size)
            warn_of_missing(image, mapping);
        return add_region(image, mapping, mapping->start, mapping->size, mapping->offset);
    }

    uint64_t bias = mapping->start - (segment.address & PAGE_MASK);
    for (size_t i = 0; lap_binary_segment(binary, i, &segment); i++) {
        uint64_t slack = LAP_MIN(segment.address & ~PAGE_MASK, segment.offset);

        if (segment.code && !add_region(image, mapping, bias + segment.address - slack,
                                        segment.size + slack, segment.offset - slack))
            return false;
    }
    return true;
}

static bool add_renewal(struct lap_hw_image *image, const struct lap_hw_task *task)
{
    bool forks = task->kind == LAP_TASK_FORK && task->pid != task->parent_pid;
    struct renewal renewal = {task->pid, forks ? task->parent_pid : LAP_UNKNOWN, task->time};

    /* Those with no time are perf's way to list the processes that were already there. */
    return !task->time || !(forks || task->kind == LAP_TASK_EXEC) ||
           LAP_VEC_PUSH(&image->renewals, renewal);
}

static int compare_regions(const void *left, const void *right)
{
    const struct lap_hw_region *a = left, *b = right;

    return a->mapping->pid != b->mapping->pid ? LAP_HW_ORDER(a->mapping->pid, b->mapping->pid)
           : a->start != b->start             ? LAP_HW_ORDER(a->start, b->start)
                                              : LAP_HW_ORDER(a->mapping, b->mapping);
}

static int compare_renewals(const void *left, const void *right)
{
    const struct renewal *a = left, *b = right;

    return a->pid != b->pid ? LAP_HW_ORDER(a->pid, b->pid) : LAP_HW_ORDER(a->time, b->time);
}

static bool index_recording(struct lap_hw_image *image)
{
    LAP_VEC_FOR (mapping, &image->recording->mappings)
        if (!add_mapping(image, mapping))
            return false;
    LAP_VEC_FOR (task, &image->recording->tasks)
        if (!add_renewal(image, task))
            return false;
    LAP_VEC_SORT(&image->regions, compare_regions);
    LAP_VEC_SORT(&image->renewals, compare_renewals);
    LAP_VEC_FOR (region, &image->regions) {
        bool first =
            region == image->regions.items || region[-1].mapping->pid != region->mapping->pid;

        region->reach = first ? region->end : LAP_MAX(region->end, region[-1].reach);
    }
    return true;
}

int lap_hw_image_open(const struct lap_hw_recording *recording,
                      const struct lap_symbol_paths *paths, struct lap_problems *problems,
                      struct lap_hw_image **out, struct lap_error *err)
{
    LAP_AUTO(lap_hw_image_close) struct lap_hw_image *image = calloc(1, sizeof *image);
    struct lap_symbol_paths search = paths ? *paths : (struct lap_symbol_paths){0};
    const char *home = secure_getenv("HOME");
    LAP_AUTO_FREE char *cache = home ? lap_path_join(home, ".debug") : NULL;

    if (!image)
        return lap_fail_memory(err);
    *image = (struct lap_hw_image){recording, problems, .lock = PTHREAD_MUTEX_INITIALIZER};
    if (!search.buildid_dir)
        search.buildid_dir = secure_getenv("PERF_BUILDID_DIR");
    if (!search.buildid_dir)
        search.buildid_dir = cache;
    if ((search.buildid_dir && !(image->cache = strdup(search.buildid_dir))) ||
        lap_symbols_open(&search, &image->symbols, err) < 0 || !index_recording(image))
        return lap_fail_memory(err);
    *out = LAP_TAKE(image);
    return 0;
}

void lap_hw_image_close(struct lap_hw_image *image)
{
    if (!image)
        return;
    LAP_VEC_FREE(&image->regions);
    LAP_VEC_FREE(&image->renewals);
    lap_map_free(&image->warned);
    lap_symbols_close(image->symbols);
    free(image->cache);
    free(image);
}

const char *lap_hw_image_cache(const struct lap_hw_image *image)
{
    return image->cache;
}

const struct lap_hw_region *lap_hw_image_regions(const struct lap_hw_image *image, size_t *count)
{
    *count = image->regions.count;
    return image->regions.items;
}

/* The answer for `time` may change at `change`. */
static void narrow(struct lap_hw_place *place, uint64_t time, uint64_t change)
{
    if (change <= time)
        place->from = LAP_MAX(place->from, change);
    else
        place->until = LAP_MIN(place->until, change - 1);
}

static struct renewal last_renewal(const struct lap_hw_image *image, int32_t pid, uint64_t time,
                                   struct lap_hw_place *place)
{
    const struct renewal *all = image->renewals.items;
    size_t after = LAP_PARTITION(i, image->renewals.count,
                                 all[i].pid < pid || (all[i].pid == pid && all[i].time <= time));

    if (after < image->renewals.count && all[after].pid == pid)
        narrow(place, time, all[after].time);
    if (!after || all[after - 1].pid != pid)
        return (struct renewal){pid, LAP_UNKNOWN, 0};
    narrow(place, time, all[after - 1].time);
    return all[after - 1];
}

/* Of a process's regions that cover an address: the last one made by a time, and the next one. */
struct candidates {
    const struct lap_hw_region *current, *next;
};

static struct candidates covering(const struct lap_hw_image *image, int32_t pid, uint64_t address,
                                  uint64_t time, struct lap_hw_place *place)
{
    const struct lap_hw_region *all = image->regions.items;
    size_t at = LAP_PARTITION(i, image->regions.count,
                              all[i].mapping->pid < pid ||
                                  (all[i].mapping->pid == pid && all[i].start <= address));
    struct candidates found = {0};

    while (at-- && all[at].mapping->pid == pid && all[at].reach > address) {
        const struct lap_hw_mapping *mapping = all[at].mapping;

        if (all[at].end <= address)
            continue;
        narrow(place, time, mapping->time);
        if (mapping->time > time) {
            if (!found.next || mapping->time < found.next->mapping->time)
                found.next = &all[at];
        } else if (!found.current || mapping->time > found.current->mapping->time ||
                   (mapping->time == found.current->mapping->time &&
                    mapping > found.current->mapping)) {
            found.current = &all[at];
        }
    }
    return found;
}

static const struct lap_hw_region *find_region(const struct lap_hw_image *image, int32_t pid,
                                               uint64_t address, uint64_t time,
                                               struct lap_hw_place *place)
{
    struct lap_hw_place of_ancestors = {0};
    struct candidates own = covering(image, pid, address, time, place), found = own;
    struct renewal renewal = last_renewal(image, pid, time, place);

    for (unsigned depth = 0; depth < MAX_ANCESTORS; depth++) {
        const struct lap_hw_mapping *mapping = found.current ? found.current->mapping : NULL;

        /* A dump lists only the modules of the process as it last was. */
        if (mapping && (mapping->time >= renewal.time || mapping->whole_file))
            return found.current;
        if (renewal.parent == LAP_UNKNOWN)
            break;
        found = covering(image, renewal.parent, address, renewal.time, &of_ancestors);
        renewal = last_renewal(image, renewal.parent, renewal.time, &of_ancestors);
    }

    /* The trace's time lags, by as much as its timestamps are apart. */
    if (own.next)
        return own.next;
    return covering(image, LAP_UNKNOWN, address, UINT64_MAX, &of_ancestors).current;
}

bool lap_hw_image_final_regions(const struct lap_hw_image *image, int32_t pid,
                                lap_hw_region_list *out)
{
    const struct lap_hw_region *all = image->regions.items;
    struct renewal renewal = {.parent = pid, .time = UINT64_MAX};
    struct lap_hw_place unused = {0};

    for (unsigned depth = 0; depth < MAX_ANCESTORS && renewal.parent != LAP_UNKNOWN; depth++) {
        int32_t owner = renewal.parent;
        size_t at = LAP_PARTITION(i, image->regions.count, all[i].mapping->pid < owner);

        for (; at < image->regions.count && all[at].mapping->pid == owner; at++)
            if (find_region(image, pid, all[at].start, UINT64_MAX, &unused) == &all[at] &&
                !LAP_VEC_PUSH(out, &all[at]))
                return false;
        renewal = last_renewal(image, owner, renewal.time, &unused);
    }
    return true;
}

struct lap_hw_place lap_hw_image_place(struct lap_hw_image *image, int32_t pid, uint64_t address,
                                       uint64_t time)
{
    struct lap_hw_place place = {.until = UINT64_MAX};
    const struct lap_hw_region *region =
        find_region(image, pid, address, time ? time : UINT64_MAX, &place);

    if (!region)
        return place;
    place.mapping = region->mapping;
    pthread_mutex_lock(&image->lock);

    struct lap_binary *binary = lap_hw_image_binary(image, region->mapping);
    if (binary && lap_binary_address_of_offset(binary, region->offset + (address - region->start),
                                               &place.file_address)) {
        place.binary = binary;
        place.code = lap_binary_bytes(binary, place.file_address, &place.code_size);
        place.code_size = LAP_MIN(place.code_size, region->end - address);
    }
    pthread_mutex_unlock(&image->lock);
    return place;
}

struct lap_hw_name lap_hw_image_name(struct lap_hw_image *image, const struct lap_hw_place *place)
{
    struct lap_hw_name name = {0};
    const struct lap_location *locations;
    uint64_t start;

    if (!place->binary)
        return name;
    pthread_mutex_lock(&image->lock);
    if (lap_binary_locate(place->binary, place->file_address, &locations)) {
        name.file = locations[0].file;
        name.line = locations[0].line;
    }

    /*
     * The symbol table, unlike DWARF, gives a function's cold part a name and a start of its own.
     */
    name.function = lap_binary_symbol(place->binary, place->file_address, &start);
    name.offset = name.function ? place->file_address - start : 0;
    pthread_mutex_unlock(&image->lock);
    return name;
}
