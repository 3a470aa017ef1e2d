/*
 * Which module an address lies in.
 *
 * The program and the libraries that it started with can never be unloaded, so a table made once
 * describes them. Any other module is a plugin: the loader is asked about it on every walk.
 *
 * Each load of a module gets a range of keys, one for each of its bytes, that is never given out
 * again. What is cached under a key therefore cannot be mistaken for a later module's.
 */
#ifndef LAP_RECORD_UNWIND_MODULES_H
#define LAP_RECORD_UNWIND_MODULES_H

#include "record/unwind/eh_frame.h"

#define LAP_UNWIND_KEY_BITS 44

struct lap_unwind_module {
    uintptr_t start, size;
    uint64_t first_key; /* 0: nothing about it may be cached. */
    struct lap_eh_index index;
};

/* The first in the loader's list. */
extern struct lap_unwind_module lap_unwind_program;

void lap_unwind_modules_init(void);
void lap_unwind_plugins_init(void (*module_seen)(uintptr_t address));

/* Never NULL: an address in no module gets an empty one. The result may be `scratch`. */
const struct lap_unwind_module *lap_unwind_module_at(uintptr_t address,
                                                     struct lap_unwind_module *scratch);

bool lap_unwind_plugin_at(uintptr_t address, struct lap_unwind_module *out);

/* The first of `count` new keys, or 0 when they have run out. */
uint64_t lap_unwind_take_keys(uint64_t count);

#endif
