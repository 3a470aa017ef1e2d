#include "open/hw_input.h"

#include "format/files.h"
#include "hw/hw.h"
#include "open/open.h"
#include "pack/pack.h"

#include <sys/stat.h>

#define lap_fail_untraced(err)                                                                     \
    lap_fail(err, LAP_BAD_DATA, LAP_NO_OFFSET,                                                     \
             "it holds no hardware trace; a dump gets one from `lastlap run --hw`")

static bool is_dump_file(const char *path)
{
    size_t length = strlen(path), tail = strlen(LAP_HW_DUMP_FILE);

    return length >= tail && strcmp(path + length - tail, LAP_HW_DUMP_FILE) == 0 &&
           (length == tail || path[length - tail - 1] == '/');
}

static bool exists_in(const char *folder, const char *name)
{
    LAP_AUTO_FREE char *path = lap_path_join(folder, name);

    return path && access(path, F_OK) == 0;
}

/* `name` is the dump's among the traces under `path`. */
static int join_dump(const char *path, const char *name, struct lap_problems *problems,
                     struct lap_hw_recording *recording, struct lap_error *err)
{
    LAP_SCOPED(lap_timeline_close) struct lap_timeline timeline = {0};
    struct lap_open_options options = {problems, .process_only = true};
    int status = lap_timeline_open(&path, 1, &options, &timeline, err);

    LAP_VEC_FOR (trace, &timeline.traces)
        if ((*trace)->process &&
            (!name || strncmp(name, (*trace)->path, strlen((*trace)->path)) == 0))
            return lap_hw_recording_join_dump(recording, *trace, err);
    return status;
}

static int open_dump(const char *folder, struct lap_problems *problems,
                     struct lap_hw_recording *out, struct lap_error *err)
{
    LAP_AUTO_FREE char *file = lap_path_join(folder, LAP_HW_DUMP_FILE);

    if (!file)
        return lap_fail_memory(err);
    if (access(file, F_OK) != 0)
        return lap_fail_untraced(err);

    int status = lap_hw_recording_open(file, NULL, problems, out, err);
    return status < 0 ? status : join_dump(folder, NULL, problems, out, err);
}

static int open_pack(const char *path, struct lap_problems *problems, struct lap_hw_recording *out,
                     struct lap_error *err)
{
    LAP_AUTO(lap_pack_close) struct lap_unpacked *pack = NULL;
    const struct lap_packed_file *found = NULL;
    int status = lap_pack_open(path, false, problems, &pack, err);

    if (status < 0)
        return status;
    LAP_VEC_FOR (file, &pack->files) {
        if (!file->path[0] || !(is_dump_file(file->name) || lap_hw_detect(file->path)))
            continue;
        if (found)
            return lap_fail(err, LAP_BAD_ARGUMENT, LAP_NO_OFFSET,
                            "it holds several hardware traces: unpack it, and name one");
        found = file;
    }
    if (!found)
        return lap_fail_untraced(err);
    status = lap_hw_recording_open(found->path, found->label, problems, out, err);
    return status < 0 || !is_dump_file(found->name) ? status
                                                    : join_dump(path, found->label, NULL, out, err);
}

static bool is_pack(const char *path)
{
    LAP_SCOPED(lap_file_unmap) struct lap_file file = {0};
    struct stat status;

    return stat(path, &status) == 0 && S_ISREG(status.st_mode) &&
           lap_file_map(path, &file, NULL) == 0 && lap_pack_recognise(file.data, file.size) &&
           !lap_hw_detect(path);
}

static int open_any(const char *path, struct lap_problems *problems, struct lap_hw_recording *out,
                    struct lap_error *err)
{
    LAP_AUTO_FREE char *real = realpath(path, NULL);

    if (real && is_dump_file(real)) {
        real[strlen(real) - strlen(LAP_HW_DUMP_FILE)] = '\0';
        if (exists_in(real, LAP_METADATA_FILE))
            return open_dump(real, problems, out, err);
    }
    if (exists_in(path, LAP_METADATA_FILE))
        return open_dump(path, problems, out, err);
    if (is_pack(path))
        return open_pack(path, problems, out, err);
    return lap_hw_recording_open(path, NULL, problems, out, err);
}

int lap_hw_input_open(const char *path, struct lap_problems *problems, struct lap_hw_recording *out,
                      struct lap_error *err)
{
    *out = (struct lap_hw_recording){0};

    int status = open_any(path, problems, out, err);
    if (status == 0 && out->kind == LAP_HW_NONE)
        status = lap_fail(err, LAP_BAD_DATA, LAP_NO_OFFSET,
                          "it holds no hardware trace: record the event intel_pt// or cs_etm//, or "
                          "see its samples with `lastlap print`");
    return lap_fail_in(err, path, status);
}
