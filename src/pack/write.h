/* Makes packs. Built only with the `pack` feature. */
#ifndef LAP_PACK_WRITE_H
#define LAP_PACK_WRITE_H

#include "base/out.h"
#include "pack/pack.h"

/*
 * The files of one dump, from its folder or from a pack, under names relative to the dump. *name is
 * the dump's own, to be freed. Links are never followed; they are reported and left out.
 */
int lap_pack_collect(const char *path, struct lap_problems *problems, struct lap_unpacked **files,
                     char **name, struct lap_error *err);

/* The file with that name, or NULL. */
struct lap_packed_file *lap_pack_find(const struct lap_unpacked *files, const char *name);

/* Writes the files into a folder called `name`. A failure to write is left in out->error. */
int lap_pack_write(const struct lap_unpacked *files, const char *name, struct lap_out *out,
                   struct lap_problems *problems, struct lap_error *err);

/* The length of "peers/NAME/", if a file of a dump belongs to one of its peers; else 0. */
size_t lap_pack_peer_prefix(const char *name);

#endif
