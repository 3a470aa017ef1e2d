/* A dump's folder: made under a hidden name, and published by rename. */
#ifndef LAP_DUMP_FOLDER_H
#define LAP_DUMP_FOLDER_H

#include "arena/layout.h"

struct lap_dump_folder {
    int parent, fd;
    char hidden_name[32];
    char name[128];
};

/* These return 0 or -errno. The parent is a descriptor if that is above 0, and else the path. */
int lap_dump_folder_make(struct lap_dump_folder *folder, int parent, const char *parent_path);

/* With `durable`, it returns when the files and their names are on the disk. */
int lap_dump_folder_publish(struct lap_dump_folder *folder, const struct lap_identity *identity,
                            uint64_t time_ns, bool durable);

/* Removes the folder unless it was published. */
void lap_dump_folder_close(struct lap_dump_folder *folder);

#endif
