/*
 * A dump or a bundle says where each file was loaded; perf wants a mapping for each code segment.
 */
#include "hw/image.h"
#include "hw/perf/write.h"
#include "hw/plan.h"
#include "views/hw/export.h"

#include <limits.h>

/* The recording with other mappings. All else is borrowed. */
struct translation {
    struct lap_hw_recording recording;
    struct lap_pool paths;
};

static void translation_free(struct translation *translation)
{
    LAP_VEC_FREE(&translation->recording.mappings);
    lap_pool_free(&translation->paths);
}

/* perf looks at a mapping's path and in its own cache, so name the file where it was found here. */
static const char *path_for_perf(struct translation *translation, struct lap_hw_image *image,
                                 const struct lap_hw_mapping *mapping)
{
    struct lap_binary *binary = mapping->whole_file ? lap_hw_image_binary(image, mapping) : NULL;
    char path[PATH_MAX];

    if (binary && realpath(lap_binary_path(binary), path))
        return lap_pool_string(&translation->paths, path);
    return strncmp(mapping->path, "linux-vdso", strlen("linux-vdso")) == 0 ? "[vdso]"
                                                                           : mapping->path;
}

static bool add_region(struct translation *translation, struct lap_hw_image *image,
                       const struct lap_hw_region *region)
{
    struct lap_hw_mapping mapping = *region->mapping;

    mapping.start = region->start;
    mapping.size = region->end - region->start;
    mapping.offset = region->offset;
    mapping.path = path_for_perf(translation, image, region->mapping);
    return mapping.path && LAP_VEC_PUSH(&translation->recording.mappings, mapping);
}

int lap_hw_export_perf(const struct lap_hw_recording *recording,
                       const struct lap_symbol_paths *paths, struct lap_problems *problems, int fd,
                       struct lap_error *err)
{
    LAP_SCOPED(translation_free) struct translation translation = {*recording};
    LAP_AUTO(lap_hw_image_close) struct lap_hw_image *image = NULL;
    size_t count;

    translation.recording.mappings = (__typeof__(recording->mappings)){0};
    /* A bundle does not say whether it has timestamps, and perf crashes if it waits in vain. */
    if (recording->kind == LAP_HW_INTEL_PT && !lap_pt_has_timestamps(recording))
        translation.recording.config &= ~(uint64_t)LAP_PT_TSC;
    if (lap_hw_image_open(recording, paths, problems, &image, err) < 0)
        return LAP_NO_MEMORY;

    /* What perf itself wrote goes back as it was. */
    LAP_VEC_FOR (mapping, &recording->mappings)
        if ((!mapping->whole_file || mapping->pid == LAP_UNKNOWN) &&
            !LAP_VEC_PUSH(&translation.recording.mappings, *mapping))
            return lap_fail_memory(err);

    const struct lap_hw_region *regions = lap_hw_image_regions(image, &count);
    for (size_t i = 0; i < count; i++)
        if (regions[i].mapping->whole_file && regions[i].mapping->pid != LAP_UNKNOWN &&
            !add_region(&translation, image, &regions[i]))
            return lap_fail_memory(err);
    return lap_perf_write(&translation.recording, fd, err);
}
