/*
 * The code of the traced processes, as it changed with mmap, exec and fork.
 *
 * An executable is looked for when the trace first enters it. Any number of threads may use an
 * image.
 */
#ifndef LAP_HW_IMAGE_H
#define LAP_HW_IMAGE_H

#include "hw/recording.h"
#include "symbols/symbols.h"

struct lap_hw_image;

/* A mapping, or one code segment of a whole_file mapping. */
struct lap_hw_region {
    const struct lap_hw_mapping *mapping;
    uint64_t start, end, offset;
    uint64_t reach; /* The highest end so far among its process's regions, in sorted order. */
};

/* What is at an address of a process, for some time. */
struct lap_hw_place {
    uint64_t from, until;                 /* Both included. */
    const struct lap_hw_mapping *mapping; /* NULL if nothing is mapped. */
    const uint8_t *code;                  /* NULL if the executable is missing. */
    size_t code_size;
    struct lap_binary *binary; /* Only the image may use it, since it needs a lock. */
    uint64_t file_address;
};

/* Members are NULL or 0 where unknown. Strings live as long as the image. */
struct lap_hw_name {
    const char *function; /* The one that was not inlined. */
    uint64_t offset;      /* From its start. */
    const char *file;
    unsigned line;
};

/* The recording and `problems` outlive the image. The build-id cache defaults to perf's. */
int lap_hw_image_open(const struct lap_hw_recording *recording,
                      const struct lap_symbol_paths *paths, struct lap_problems *problems,
                      struct lap_hw_image **out, struct lap_error *err);
void lap_hw_image_close(struct lap_hw_image *image);
LAP_DEFINE_AUTO(struct lap_hw_image, lap_hw_image_close)

/* The build-id cache that it uses; may be NULL. */
const char *lap_hw_image_cache(const struct lap_hw_image *image);

/* A time of 0 stands for the end of the recording. Here and below. */
struct lap_hw_place lap_hw_image_place(struct lap_hw_image *image, int32_t pid, uint64_t address,
                                       uint64_t time);
struct lap_hw_name lap_hw_image_name(struct lap_hw_image *image, const struct lap_hw_place *place);

static inline bool lap_hw_place_holds(const struct lap_hw_place *place, uint64_t time)
{
    time = time ? time : UINT64_MAX;
    return time >= place->from && time <= place->until;
}

/* These two are for writers, which use one thread. */

/* Of every process, sorted by process and then by address. */
const struct lap_hw_region *lap_hw_image_regions(const struct lap_hw_image *image, size_t *count);

/* Those that a process had in the end, its parent's too. The caller frees the list. */
typedef LAP_VEC(const struct lap_hw_region *) lap_hw_region_list;
bool lap_hw_image_final_regions(const struct lap_hw_image *image, int32_t pid,
                                lap_hw_region_list *out);

/* NULL, with one warning for each file, if its code cannot be found. */
struct lap_binary *lap_hw_image_binary(struct lap_hw_image *image,
                                       const struct lap_hw_mapping *mapping);

#endif
