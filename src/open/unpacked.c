/* Finds the traces among the files of a pack. */
#include "open/opener.h"

#include "format/files.h"
#include "pack/pack.h"

/* The files whose names start with one folder's. They are neighbours, since a pack is sorted. */
struct folder {
    const struct lap_packed_file *first, *end;
    size_t prefix; /* The length of the folder's name, with its slash. */
};

static struct lap_ctf_file as_ctf_file(const struct lap_packed_file *file)
{
    return (struct lap_ctf_file){file->label, NULL, file->content.data, file->content.size};
}

static struct folder folder_of(const struct lap_unpacked *pack, const struct lap_packed_file *file,
                               size_t prefix)
{
    struct folder folder = {file, file, prefix};

    while (folder.first > pack->files.items && !strncmp(folder.first[-1].name, file->name, prefix))
        folder.first--;
    while (folder.end < pack->files.items + pack->files.count &&
           !strncmp(folder.end->name, file->name, prefix))
        folder.end++;
    return folder;
}

static void add_recordings(struct lap_opener *opener, struct folder folder,
                           const struct lap_trace *dump)
{
    for (const char *const *name = lap_dump_recordings; *name; name++)
        for (const struct lap_packed_file *file = folder.first; file < folder.end; file++)
            if (strcmp(file->name + folder.prefix, *name) == 0)
                lap_opener_add_recording(opener, file->path, file->label, dump);
}

static int add_trace(struct lap_opener *opener, struct folder folder,
                     const struct lap_packed_file *metadata, struct lap_error *err)
{
    LAP_AUTO_FREE char *label =
        strndup(metadata->label, strlen(metadata->label) - strlen("/" LAP_METADATA_FILE));
    LAP_AUTO_FREE struct lap_ctf_file *streams =
        calloc((size_t)(folder.end - folder.first) + 1, sizeof *streams);
    size_t count = 0;

    if (!label || !streams)
        return lap_fail_memory(err);
    for (const struct lap_packed_file *file = folder.first; file < folder.end; file++)
        if (file != metadata && !strchr(file->name + folder.prefix, '/'))
            streams[count++] = as_ctf_file(file);

    const struct lap_trace *dump = lap_opener_add_ctf(
        opener, &(struct lap_ctf_folder){label, as_ctf_file(metadata), streams, count});
    if (!dump)
        return 0;
    count = 0;
    for (const struct lap_packed_file *file = folder.first; file < folder.end; file++)
        if (strncmp(file->name + folder.prefix, LAP_HISTORY_FOLDER "/",
                    sizeof LAP_HISTORY_FOLDER) == 0)
            streams[count++] = as_ctf_file(file);
    lap_opener_add_history(opener, streams, count, dump);
    add_recordings(opener, folder, dump);
    return 0;
}

static void add_contents(struct lap_opener *opener, const struct lap_unpacked *pack)
{
    bool has_ctf = false;
    struct lap_error fault;

    LAP_VEC_FOR (file, &pack->files) {
        const char *slash = strrchr(file->name, '/'), *name = slash ? slash + 1 : file->name;

        if (strcmp(name, LAP_METADATA_FILE) != 0)
            continue;

        struct folder folder = folder_of(pack, file, (size_t)(name - file->name));
        lap_opener_note(opener, add_trace(opener, folder, file, &fault), &fault);
        has_ctf = true;
    }
    LAP_VEC_FOR (file, &pack->files)
        if (!has_ctf && file->path[0])
            lap_opener_add_recording(opener, file->path, file->label, NULL);
}

bool lap_opener_add_pack(struct lap_opener *opener, const char *path)
{
    struct lap_unpacked *pack;
    struct lap_error fault;
    uint8_t start[512];

    if (!lap_pack_recognise(start, lap_opener_peek(path, start, sizeof start)))
        return false;

    int status =
        lap_pack_open(path, opener->options.process_only, opener->options.problems, &pack, &fault);
    lap_opener_note(opener, lap_fail_in(&fault, path, status), &fault);
    if (status == 0) {
        pack->next = opener->timeline->unpacked;
        opener->timeline->unpacked = pack;
        add_contents(opener, pack);
    }
    return true;
}
