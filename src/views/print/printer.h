/* What the text and JSON printers share: pieces of output that are worked out once. */
#ifndef LAP_VIEWS_PRINT_PRINTER_H
#define LAP_VIEWS_PRINT_PRINTER_H

#include "analysis/resolve.h"
#include "base/digits.h"
#include "base/inlining.h"
#include "base/map.h"
#include "base/pool.h"
#include "views/print/print.h"

enum lap_style {
    LAP_STYLE_PLAIN,
    LAP_STYLE_COLOUR,
    LAP_STYLE_JSON,
};

/* Short pieces are copied at this fixed size, which is faster than at their own. */
#define LAP_PIECE_ROOM 32

struct lap_piece {
    size_t size;
    char text[];
};

struct lap_short_piece {
    uintptr_t key; /* The class's address plus the style. */
    size_t size;
    char text[LAP_PIECE_ROOM];
};

/* How a thread was last shown. */
struct lap_who {
    int32_t pid, tid, cpu;
    enum lap_style style;
    bool has_comm;
    char comm[23];
    size_t size; /* 0: unused. */
    char text[80];
};

/* A second on the wall clock, as "2026-12-25T05:33:46". */
struct lap_second {
    int64_t start_ns;
    char text[24]; /* Empty: unused. */
};

struct lap_printer {
    struct lap_print_options options;
    struct lap_map pieces; /* By the address of a class or a label, plus the style. */
    struct lap_pool pool;
    struct lap_out scratch;
    struct lap_second second;
    struct lap_short_piece recent[1024];
    struct lap_who threads[1024];
};

/* What a printer's functions pass down. */
struct lap_printing {
    struct lap_printer *printer;
    struct lap_out *out;
    const struct lap_event *event; /* May be NULL. */
    enum lap_style style;
};

typedef void lap_render_class(const struct lap_printing *printing, const void *class);
typedef void lap_render_who(const struct lap_printing *printing);

char *lap_put_rare_piece(const struct lap_printing *printing, const void *class,
                         lap_render_class *render, struct lap_short_piece *recent);

/* Ten well-mixed bits. */
static inline size_t lap_print_slot(uint64_t key)
{
    return key * 0x9e3779b97f4a7c15U >> 54;
}

/*
 * Writes what `render` writes for a class, but calls it only the first time. Returns where a number
 * may follow, as lap_out_room() does, so that a field costs one check for room.
 */
LAP_ALWAYS_INLINE char *lap_put_piece(const struct lap_printing *printing, const void *class,
                                      lap_render_class *render)
{
    uintptr_t key = (uintptr_t) class + printing->style;
    struct lap_short_piece *recent = &printing->printer->recent[lap_print_slot(key)];

    if (LAP_UNLIKELY(recent->key != key))
        return lap_put_rare_piece(printing, class, render, recent);

    char *at = lap_out_room(printing->out, LAP_PIECE_ROOM + LAP_DIGITS_ROOM);
    size_t size = recent->size;
    memcpy(at, recent->text, LAP_PIECE_ROOM);
    return at + size;
}

LAP_ALWAYS_INLINE void lap_print_piece(const struct lap_printing *printing, const void *class,
                                       lap_render_class *render)
{
    lap_out_advance(printing->out, lap_put_piece(printing, class, render));
}

/* The same for the event's pid, tid, CPU and comm. */
void lap_print_who(const struct lap_printing *printing, lap_render_who *render);

#define LAP_WALL_TIME_ROOM 32

void lap_print_set_second(struct lap_second *second, int64_t wall_ns);

/* ".000000123" */
static inline char *lap_put_nanoseconds(char *at, uint32_t ns)
{
    *at++ = '.';
    *at++ = (char)('0' + ns / 100000000);
    return lap_put_eight_digits(at, ns % 100000000);
}

static inline char *lap_put_wall_time(char *at, struct lap_second *second, int64_t wall_ns)
{
    if (LAP_UNLIKELY((uint64_t)wall_ns - (uint64_t)second->start_ns >= 1000000000 ||
                     !second->text[0]))
        lap_print_set_second(second, wall_ns);
    memcpy(at, second->text, sizeof second->text);
    at = lap_put_nanoseconds(at + strlen("2026-12-25T05:33:46"),
                             (uint32_t)((uint64_t)wall_ns - (uint64_t)second->start_ns));
    *at++ = 'Z';
    return at;
}

/* What is at a backtrace's frame, as far as is known. */
struct lap_place lap_print_resolve(const struct lap_printing *printing, uint64_t frame);

#endif
