/*
 * One kind of kernel event, as its `format` file describes it. Layouts move between kernels, so
 * nothing about them is compiled in beyond the eight bytes that start every record.
 */
#ifndef LAP_KERNEL_FORMAT_H
#define LAP_KERNEL_FORMAT_H

#include "base/parse.h"
#include "base/pool.h"
#include "kernel/model.h"
#include "kernel/page.h"

#define LAP_FORMAT_MAX_FIELDS 1024

/* Where a field's bytes are. */
enum lap_placement {
    LAP_PLACED_FIXED,
    LAP_PLACED_TAIL,     /* From its offset to the record's end. */
    LAP_PLACED_DYNAMIC,  /* Its word holds a length and an offset in the record... */
    LAP_PLACED_RELATIVE, /* ...or an offset from that word's end. */
};

/* What they mean. */
enum lap_meaning {
    LAP_MEANS_NUMBER,
    LAP_MEANS_SYMBOL,   /* A number that is a kernel function's address. */
    LAP_MEANS_CONSTANT, /* A number that is the address of a string in the kernel. */
    LAP_MEANS_TEXT,
    LAP_MEANS_LINE, /* Text that ends in a newline. */
    LAP_MEANS_BYTES,
    LAP_MEANS_NUMBERS,
    LAP_MEANS_STACK,     /* Kernel addresses. */
    LAP_MEANS_ARGUMENTS, /* Of trace_printk(), whose format is the field before. */
};

struct lap_format_field {
    struct lap_field_class class;
    struct lap_field_class other; /* Of an element, a constant's text or a symbol's name. */
    struct lap_field *value;      /* In the record that was decoded last. */
    uint32_t offset, size;
    uint8_t element_size;
    bool is_signed;
    enum lap_placement placement;
    enum lap_meaning meaning;
};

/* A number field, prepared so that reading it takes no branch. */
struct lap_format_number {
    uint64_t *value;
    uint64_t sign;   /* Its sign bit, or 0. */
    uint32_t window; /* The offset of the eight bytes that it ends. */
    uint32_t shift;
};

struct lap_format {
    struct lap_event_class class;
    struct lap_format_field *fields;
    struct lap_field *values;
    size_t count;
    uint32_t min_size; /* A record of this size holds every number. */

    struct lap_format_number *numbers;
    struct lap_format_field **others; /* The fields that need more than that. */
    size_t number_count, other_count;

    struct lap_task_event task_event;
    bool hidden; /* Recorded for the task model alone. */
};

/* One `field:` line. */
struct lap_field_line {
    struct lap_text type, name;
    bool is_array, is_signed;
    uint32_t offset, size;
};

/* Takes lines from *rest up to the next that declares a field. False if there is none. */
bool lap_format_next_field(struct lap_text *rest, struct lap_field_line *out);

/* The value on the line that starts with `key`, such as "ID:"; empty if there is none. */
struct lap_text lap_format_header(struct lap_text text, const char *key);

/* From the `header_page` file. Leaves the byte order as it is. */
bool lap_format_page_layout(struct lap_text text, struct lap_page_layout *layout);

/* The result lives in the pool. Returns 0, LAP_BAD_DATA, LAP_OVER_LIMIT or LAP_NO_MEMORY. */
int lap_format_parse(const char *system, struct lap_text text, uint8_t long_size,
                     struct lap_pool *pool, struct lap_format **out, struct lap_error *err);

struct lap_format_field *lap_format_find(const struct lap_format *format, struct lap_text name);

/* hints.c: applies what the `print fmt:` line says of the fields. False when out of memory. */
bool lap_format_read_hints(struct lap_format *format, struct lap_text line, struct lap_pool *pool);

/* roles.c: fills in task_event, if the task model knows the event. */
void lap_format_find_roles(struct lap_format *format);

#endif
