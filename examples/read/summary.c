/*
 * summary FIELD PATH...: how many events some traces hold, and the sum of a field over them.
 *
 *     cc summary.c $(pkg-config --cflags --libs lastlap-read) -o summary
 */
#include <lastlap/read.h>

#include <inttypes.h>
#include <stdio.h>

static void show_problem(void *context, bool is_damage, const struct lap_error *problem)
{
    (void)context;
    fprintf(stderr, "%s: %s: ", is_damage ? "damage" : "warning", problem->path);
    if (problem->offset != LAP_NO_OFFSET)
        fprintf(stderr, "offset %" PRIu64 ": ", problem->offset);
    fprintf(stderr, "%s\n", problem->message);
}

static int summarise(struct lap_reader *reader, const char *field, struct lap_error *err)
{
    const struct lap_event *event;
    uint64_t events = 0, having = 0, sum = 0, value;
    int status;

    while ((status = lap_reader_next(reader, &event, err)) > 0) {
        if (lap_event_kind_of(event) == LAP_EVENT_LOSS)
            continue;
        events++;
        if (lap_field_uint(lap_event_field(event, field), &value)) {
            having++;
            sum += value;
        }
    }
    printf("%" PRIu64 " events; %s sums to %" PRIu64 " over %" PRIu64 " of them\n", events, field,
           sum, having);
    return status;
}

int main(int argc, char **argv)
{
    struct lap_reader_options options = {.size = sizeof options, .on_problem = show_problem};
    struct lap_reader *reader;
    struct lap_error err;

    if (argc < 3) {
        fputs("usage: summary FIELD PATH...\n", stderr);
        return 2;
    }

    const char *const *paths = (const char *const *)argv + 2;
    int status = lap_reader_open_all(paths, (size_t)argc - 2, &options, &reader, &err);
    if (status == 0)
        status = summarise(reader, argv[1], &err);

    bool damaged = reader && lap_reader_damage(reader, NULL);
    lap_reader_close(reader);
    if (status < 0)
        fprintf(stderr, "summary: %s: %s\n", err.path, err.message);
    return status < 0 ? 1 : damaged ? 3 : 0;
}
