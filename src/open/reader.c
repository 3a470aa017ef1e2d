/* The public way to open inputs. */
#include "timeline/reader.h"

#include "base/macros.h"
#include "open/open.h"

struct file_reader {
    struct lap_reader reader;
    struct lap_timeline timeline;
    struct lap_problems problems;
    struct lap_reader_options options;
};

static void pass_on(struct lap_problems *self, enum lap_severity severity,
                    const struct lap_error *problem)
{
    struct file_reader *file = LAP_CONTAINER(self, struct file_reader, problems);

    if (severity == LAP_DAMAGE && file->reader.damage_count++ == 0)
        file->reader.first_damage = *problem;
    if (file->options.on_problem)
        file->options.on_problem(file->options.context, severity == LAP_DAMAGE, problem);
}

static void release(struct lap_reader *self)
{
    struct file_reader *file = LAP_CONTAINER(self, struct file_reader, reader);

    lap_timeline_close(&file->timeline);
    free(file);
}

static int check_arguments(const char *const *paths, size_t count,
                           const struct lap_reader_options *options, struct lap_error *err)
{
    for (size_t i = 0; i < LAP_MAX(count, 1); i++)
        if (!count || !paths || !paths[i])
            return lap_fail(err, LAP_BAD_ARGUMENT, LAP_NO_OFFSET, "a path is missing");
    if (options && options->size < sizeof *options)
        return lap_fail(err, LAP_BAD_ARGUMENT, LAP_NO_OFFSET, "options->size is not their size");
    for (size_t i = sizeof *options; options && i < options->size; i++)
        if (((const uint8_t *)options)[i])
            return lap_fail(err, LAP_UNSUPPORTED, LAP_NO_OFFSET,
                            "an option is set that is newer than this library");
    return 0;
}

int lap_reader_open_all(const char *const *paths, size_t count,
                        const struct lap_reader_options *options, struct lap_reader **out,
                        struct lap_error *err)
{
    int status = check_arguments(paths, count, options, err);

    *out = NULL;
    if (status < 0)
        return status;

    LAP_AUTO_FREE struct file_reader *file = malloc(sizeof *file);
    if (!file)
        return lap_fail_memory(err);
    *file = (struct file_reader){.reader.release = release, .problems.report = pass_on};
    if (options)
        file->options = *options;
    status = lap_timeline_open(paths, count, &(struct lap_open_options){&file->problems},
                               &file->timeline, err);
    if (status < 0)
        return status;
    file->reader.source = file->timeline.source;
    *out = &LAP_TAKE(file)->reader;
    return 0;
}

int lap_reader_open(const char *path, struct lap_reader **out, struct lap_error *err)
{
    return lap_reader_open_all(&path, 1, NULL, out, err);
}
