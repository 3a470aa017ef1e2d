/* The kernel's three tables of names, which are text with a number at the start of each line. */
#ifndef LAP_KERNEL_NAMES_H
#define LAP_KERNEL_NAMES_H

#include "base/parse.h"
#include "base/vec.h"

enum lap_names_kind {
    LAP_NAMES_SYMBOLS,   /* kallsyms:       ffffffff81000000 T _text */
    LAP_NAMES_CONSTANTS, /* printk_formats: 0xffffffff82000000 : "Start context switch" */
    LAP_NAMES_TASKS,     /* saved_cmdlines: 15 rcu_preempt */
};

struct lap_name {
    uint64_t number;
    struct lap_text text;
};

/* The text is borrowed, and is indexed when first asked, since most traces never ask. */
struct lap_names {
    enum lap_names_kind kind;
    struct lap_text unread;
    LAP_VEC(struct lap_name) names;
};

/* The symbol that an address is in, or the name with just that number. start is NULL if none. */
struct lap_text lap_names_find(struct lap_names *names, uint64_t number);
void lap_names_free(struct lap_names *names);

#endif
