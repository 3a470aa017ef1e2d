/* `export --to ctf`: the dump's own files, and its long history as more streams of the same trace.
 */
#include "history/history.h"

#include "base/destination.h"
#include "ctf/stream.h"
#include "format/files.h"
#include "history/past.h"
#include "pack/write.h"

#include <errno.h>
#include <libgen.h>
#include <stdio.h>
#include <sys/stat.h>

#define HISTORY_PREFIX LAP_HISTORY_FOLDER "/"

enum {
    PIECE = 1 << 20
};

struct exporting {
    const char *output;
    struct lap_unpacked *files;
    struct lap_ctf_set *set;
    struct lap_past *past;
    LAP_VEC(struct lap_ctf_file) streams, history;
    lap_trace_list traces;
};

static void end_exporting(struct exporting *self)
{
    lap_past_close(self->past);
    lap_ctf_set_close(self->set);
    lap_pack_close(self->files);
    LAP_VEC_FREE(&self->streams);
    LAP_VEC_FREE(&self->history);
    LAP_VEC_FREE(&self->traces);
}

static bool is_history(const struct lap_packed_file *file)
{
    return strncmp(file->name, HISTORY_PREFIX, strlen(HISTORY_PREFIX)) == 0;
}

static int open_dump(struct exporting *self, const char *input, struct lap_problems *problems,
                     struct lap_error *err)
{
    struct lap_ctf_folder folder = {input};

    LAP_VEC_FOR (file, &self->files->files) {
        struct lap_ctf_file entry = {file->label, NULL, file->content.data, file->content.size};

        if (strcmp(file->name, LAP_METADATA_FILE) == 0)
            folder.metadata = entry;
        else if ((is_history(file) && !LAP_VEC_PUSH(&self->history, entry)) ||
                 (lap_dump_file_is_ctf(file->name) && !LAP_VEC_PUSH(&self->streams, entry)))
            return lap_fail_memory(err);
    }
    folder.streams = self->streams.items;
    folder.stream_count = self->streams.count;

    int status = lap_ctf_set_open(problems, false, &self->set, err);
    if (status == 0)
        status = lap_ctf_set_add(self->set, &folder, &self->traces, err);
    if (status == 0 && !lap_ctf_set_last(self->set)->process)
        status = lap_fail_in(err, input,
                             lap_fail(err, LAP_BAD_ARGUMENT, LAP_NO_OFFSET,
                                      "this is CTF already, and no lastlap dump"));
    return status < 0
               ? status
               : lap_history_join(self->set, self->history.items, self->history.count,
                                  (struct lap_history_choice){0}, problems, &self->past, err);
}

static int create(const struct exporting *self, const char *name, struct lap_destination *file,
                  struct lap_error *err)
{
    const char *path = lap_pool_format(&self->past->pool, "%s/%s", self->output, name);
    LAP_AUTO_FREE char *folder = path ? strdup(path) : NULL;

    if (!folder)
        return lap_fail_memory(err);
    mkdir(dirname(folder), 0700);
    return lap_destination_open(file, path, err);
}

static int copy_file(const struct exporting *self, const struct lap_packed_file *from,
                     struct lap_error *err)
{
    LAP_SCOPED(lap_destination_close) struct lap_destination file = {0};
    const struct lap_ctf_file *stream = lap_ctf_set_stream(self->set, from->name);
    struct lap_file content =
        stream ? (struct lap_file){stream->data, stream->size} : from->content;
    int status = create(self, from->name, &file, err);

    for (size_t done = 0; status == 0 && done < content.size; done += PIECE) {
        lap_out_bytes(&file.out, content.data + done, LAP_MIN(PIECE, content.size - done));
        lap_file_release(&from->content, done, PIECE);
    }
    return status < 0 ? status : lap_destination_publish(&file, err);
}

LAP_DEFINE_AUTO(struct lap_replay, lap_replay_close)

static int write_side(const struct exporting *self, size_t ring, enum lap_side side,
                      struct lap_error *err)
{
    LAP_SCOPED(lap_destination_close) struct lap_destination file = {0};
    LAP_AUTO(lap_replay_close) struct lap_replay *replay = NULL;
    const uint8_t *data;
    char name[32];
    size_t size;

    snprintf(name, sizeof name, "%s%zu", side == LAP_SIDE_PAST ? LAP_PAST_PREFIX : LAP_AFTER_PREFIX,
             ring);

    int status = create(self, name, &file, err);
    if (status == 0)
        status = lap_replay_open(self->past, ring, side, &replay, err);
    while (status >= 0 && !file.out.error &&
           (status = lap_replay_next(replay, &data, &size, err)) > 0)
        lap_out_bytes(&file.out, data, size);
    return status < 0 ? status : lap_destination_publish(&file, err);
}

int lap_history_export(const char *input, const char *output, struct lap_problems *problems,
                       struct lap_error *err)
{
    LAP_SCOPED(end_exporting) struct exporting self = {output};
    LAP_AUTO_FREE char *name = NULL;
    int status = lap_pack_collect(input, problems, &self.files, &name, err);

    if (status == 0)
        status = open_dump(&self, input, problems, err);
    if (status < 0)
        return status;
    LAP_VEC_FOR (file, &self.files->files)
        if (status == 0 && !is_history(file))
            status = copy_file(&self, file, err);
    for (size_t ring = 0; ring < self.past->rings.count; ring++)
        for (enum lap_side side = 0; status == 0 && side < LAP_SIDES; side++)
            if (self.past->rings.items[ring].has[side])
                status = write_side(&self, ring, side, err);
    return status;
}
