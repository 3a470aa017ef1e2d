/*
 * Annotations: keys and values, such as a version, that go into every dump. Async-signal-safe.
 *
 * A new value goes into a free slot, and only then is the slot of the old one freed. So at every
 * moment each key has a whole value, and nobody waits. The slot with the highest `order` counts.
 */
#ifndef LAP_ARENA_ANNOTATIONS_H
#define LAP_ARENA_ANNOTATIONS_H

#include "arena/check.h"
#include "base/parse.h"

struct lap_annotation {
    _Atomic uint64_t order; /* 0: the slot is free. */
    uint32_t check;         /* Of the key and the value. */
    char key[64], value[256];
};

#define LAP_ANNOTATION_BUSY UINT64_MAX /* As an order: the slot is being filled. */

enum {
    LAP_MAX_ANNOTATIONS = 64,
    LAP_ANNOTATION_SLOTS = LAP_ANNOTATIONS_SIZE / sizeof(struct lap_annotation),
};

static inline uint32_t lap_annotation_check(const struct lap_annotation *annotation)
{
    return LAP_CHECK_MEMBERS(annotation, key,
                             offsetof(struct lap_annotation, value) + sizeof annotation->value);
}

/* Fills in the key, the value and the check. Returns 0, -EINVAL for no key, or -E2BIG. */
int lap_annotation_make(struct lap_text key, const char *value, struct lap_annotation *out);

/*
 * Takes the next KEY=VALUE from a list such as "version=1.4; site=north", in which \; stands for a
 * semicolon. False at the end. *fault is NULL, or says why *entry is no annotation.
 */
bool lap_annotation_parse(struct lap_text *list, struct lap_text *entry, struct lap_annotation *out,
                          const char **fault);

/* Whether the slot is whole and holds its key's latest value, which may be empty. */
bool lap_annotation_is_current(const struct lap_annotation *slots, size_t index);

#endif
