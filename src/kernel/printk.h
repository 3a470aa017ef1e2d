/* trace_printk() stores its arguments packed, and leaves the formatting to the reader. */
#ifndef LAP_KERNEL_PRINTK_H
#define LAP_KERNEL_PRINTK_H

#include "base/cursor.h"
#include "kernel/names.h"

struct lap_printk {
    struct lap_text format; /* As printk_formats has it, with \n, \t and \" escaped. */
    struct lap_cursor arguments;
    uint8_t long_size;
    struct lap_names *symbols;
};

/* Returns the length of the text, which has no final newline. It stops at size - 1 bytes. */
size_t lap_printk_format(struct lap_printk call, char *text, size_t size);

#endif
