#include "views/print/printer.h"

#include <time.h>

int lap_printer_open(const struct lap_print_options *options, struct lap_printer **out,
                     struct lap_error *err)
{
    LAP_AUTO_FREE struct lap_printer *printer = calloc(1, sizeof *printer);

    if (!printer || lap_out_open(&printer->scratch, -1, err) < 0)
        return lap_fail_memory(err);
    if (options)
        printer->options = *options;
    *out = LAP_TAKE(printer);
    return 0;
}

void lap_printer_close(struct lap_printer *printer)
{
    if (!printer)
        return;
    lap_map_free(&printer->pieces);
    lap_pool_free(&printer->pool);
    lap_out_close(&printer->scratch);
    free(printer);
}

static struct lap_printing to_scratch(const struct lap_printing *printing)
{
    struct lap_printing aside = *printing;

    aside.out = &printing->printer->scratch;
    aside.out->used = 0;
    aside.out->error = 0;
    return aside;
}

static const struct lap_piece *make_piece(const struct lap_printing *printing, const void *class,
                                          lap_render_class *render, uintptr_t key)
{
    struct lap_printer *printer = printing->printer;
    struct lap_printing aside = to_scratch(printing);

    render(&aside, class);

    struct lap_piece *piece = lap_pool_alloc(&printer->pool, 1, sizeof *piece + aside.out->used);
    if (!piece || aside.out->error || !lap_map_put(&printer->pieces, key, piece))
        return NULL;
    piece->size = aside.out->used;
    memcpy(piece->text, aside.out->data, piece->size);
    return piece;
}

char *lap_put_rare_piece(const struct lap_printing *printing, const void *class,
                         lap_render_class *render, struct lap_short_piece *recent)
{
    uintptr_t key = (uintptr_t) class + printing->style;
    const struct lap_piece *piece = lap_map_get(&printing->printer->pieces, key);

    /* Without memory to remember it in, a piece is worked out every time. */
    if (piece || (piece = make_piece(printing, class, render, key)))
        lap_out_bytes(printing->out, piece->text, piece->size);
    else
        render(printing, class);
    if (piece && piece->size <= sizeof recent->text) {
        *recent = (struct lap_short_piece){key, piece->size};
        memcpy(recent->text, piece->text, piece->size);
    }
    return lap_out_room(printing->out, LAP_DIGITS_ROOM);
}

LAP_OUT_OF_LINE void remember_who(const struct lap_printing *printing, lap_render_who *render,
                                  struct lap_who *who)
{
    const struct lap_event *event = printing->event;
    struct lap_printing aside = to_scratch(printing);
    const char *comm = event->comm ? event->comm : "";

    render(&aside);
    lap_out_bytes(printing->out, aside.out->data, aside.out->used);
    if (aside.out->used > sizeof who->text || strlen(comm) >= sizeof who->comm)
        return;
    *who = (struct lap_who){event->pid,      event->tid,          event->cpu,
                            printing->style, event->comm != NULL, .size = aside.out->used};
    memcpy(who->comm, comm, strlen(comm) + 1);
    memcpy(who->text, aside.out->data, who->size);
}

void lap_print_who(const struct lap_printing *printing, lap_render_who *render)
{
    const struct lap_event *event = printing->event;
    uint64_t key = (uint32_t)event->tid + ((uint64_t)(uint32_t)event->cpu << 22);
    struct lap_who *who = &printing->printer->threads[lap_print_slot(key)];

    if (LAP_LIKELY(
            who->size && who->tid == event->tid && who->pid == event->pid &&
            who->cpu == event->cpu && who->style == printing->style &&
            (event->comm ? who->has_comm && !strcmp(who->comm, event->comm) : !who->has_comm))) {
        memcpy(lap_out_room(printing->out, sizeof who->text), who->text, sizeof who->text);
        printing->out->used += who->size;
    } else {
        remember_who(printing, render, who);
    }
}

void lap_print_set_second(struct lap_second *second, int64_t wall_ns)
{
    time_t seconds = wall_ns / 1000000000 - (wall_ns % 1000000000 < 0);
    struct tm parts;

    second->start_ns = (int64_t)((uint64_t)seconds * 1000000000);
    /* 64 bits of nanoseconds reach from 1677 to 2262, so a year always has four digits. */
    strftime(second->text, sizeof second->text, "%Y-%m-%dT%H:%M:%S", gmtime_r(&seconds, &parts));
}

void lap_print_wall_time(struct lap_out *out, int64_t wall_ns)
{
    struct lap_second second = {0};

    lap_out_advance(out,
                    lap_put_wall_time(lap_out_room(out, LAP_WALL_TIME_ROOM), &second, wall_ns));
}

struct lap_place lap_print_resolve(const struct lap_printing *printing, uint64_t frame)
{
    const struct lap_event *event = printing->event;
    const struct lap_trace *trace = event ? event->class->trace : NULL;

    if (trace && trace->has_tasks)
        trace = trace->dump; /* Only the dump's own process has its stacks in there. */
    if (!trace || !trace->process || !printing->printer->options.symbols)
        return (struct lap_place){0};
    return lap_resolve(printing->printer->options.symbols, trace->process, frame - 1,
                       event->time_ns);
}
