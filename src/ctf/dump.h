/* What a lastlap dump means beyond plain CTF; docs/dump-format.md is the reference. */
#ifndef LAP_CTF_DUMP_H
#define LAP_CTF_DUMP_H

#include "base/out.h"
#include "ctf/decode.h"
#include "format/stream.h"

/* Sets is_dump. Fails for a format that is newer than this reader. */
int lap_ctf_dump_recognise(struct ctf_metadata *metadata, struct lap_error *err);

/* For the compiler. */
const char *lap_ctf_dump_name(struct lap_pool *pool, const char *escaped);
enum lap_type lap_ctf_dump_unsigned_type(const struct ctf_type *type);
enum lap_stored lap_ctf_dump_structure_of(const struct ctf_type *type);
bool lap_ctf_dump_may_be_null(const struct ctf_type *type); /* It is a selector and a variant. */
void lap_ctf_dump_describe(const struct ctf_metadata *metadata, struct ctf_event_class *event,
                           struct ctf_body *body);

/* For the decoder. */
static inline void lap_ctf_dump_mark_cut(struct lap_field *string)
{
    size_t mark = strlen(LAP_CUT_MARK);

    if (string->count >= mark && !memcmp(string->text + string->count - mark, LAP_CUT_MARK, mark)) {
        string->count -= (uint32_t)mark;
        string->cut = true;
    }
}

enum ctf_outcome lap_ctf_dump_compose(struct ctf_machine *machine, const struct ctf_op *op,
                                      const struct lap_field *members, struct lap_field *out);

/* Gathers the members of every element of a `lastlap_extra`. */
enum ctf_outcome lap_ctf_dump_extras(struct ctf_machine *machine, const struct lap_field *array,
                                     struct lap_fields *out);

/*
 * Formats the fields after the first into the first, whose text then lives in `buffer`. Without
 * memory for it, the message is empty and cut.
 */
void lap_ctf_dump_message(const char *format, struct lap_field *fields, size_t count,
                          struct lap_out *buffer);

#endif
