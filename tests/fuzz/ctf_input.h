/* For the CTF targets, whose input is a trace's metadata, a separator, and one stream. */
#ifndef LAP_FUZZ_CTF_INPUT_H
#define LAP_FUZZ_CTF_INPUT_H

#include "ctf/stream.h"
#include "timeline/process.h"
#include "views/print/print.h"

#define SEPARATOR "\n--stream--\n"

enum {
    MOST_OUTPUT = 1 << 18
};

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static inline size_t stream_start(const uint8_t *data, size_t size)
{
    const uint8_t *found = memmem(data, size, SEPARATOR, strlen(SEPARATOR));

    return found ? (size_t)(found - data) + strlen(SEPARATOR) : size;
}

static inline void print_stream(const struct ctf_stream_file *file, size_t window,
                                struct lap_out *out)
{
    LAP_AUTO(lap_source_close) struct lap_source *source = NULL;
    LAP_AUTO(lap_printer_close) struct lap_printer *printer = NULL;
    const struct lap_event *event;

    if (lap_out_open(out, -1, NULL) < 0 || lap_printer_open(NULL, &printer, NULL) < 0 ||
        lap_ctf_stream_open(file, window, NULL, &source, NULL) < 0)
        abort();
    while (out->used < MOST_OUTPUT && source->next(source, &event, NULL) > 0) {
        lap_print_text(printer, out, event);
        lap_print_json(printer, out, event);
    }
}

static inline void read_as_process(const struct ctf_stream_file *file)
{
    LAP_AUTO(lap_source_close) struct lap_source *source = NULL;
    struct lap_process *process;

    if (lap_ctf_stream_open(file, 4096, NULL, &source, NULL) == 0 &&
        lap_process_read(source, &process, NULL) == 0)
        lap_process_free(process);
}

/* The events must not depend on how much of the file is in memory, nor on the way they take. */
static inline void read_trace(const uint8_t *data, size_t size)
{
    size_t start = stream_start(data, size);
    struct lap_ctf_folder folder = {
        "trace", {"metadata", NULL, data, start < size ? start - strlen(SEPARATOR) : size}};
    LAP_SCOPED(lap_ctf_trace_close) struct ctf_trace trace = {0};
    struct ctf_stream_file file = {&trace, {"stream", NULL, data + start, size - start}};
    LAP_SCOPED(lap_out_close) struct lap_out narrow = {0};
    LAP_SCOPED(lap_out_close) struct lap_out wide = {0};

    if (lap_ctf_trace_open(&trace, &folder, NULL, NULL) < 0)
        return;
    print_stream(&file, 5, &narrow);
    print_stream(&file, 1 << 16, &wide);
    if (narrow.used != wide.used || memcmp(narrow.data, wide.data, wide.used) != 0 ||
        memchr(wide.data, '\033', wide.used))
        abort();
    if (trace.metadata.is_dump)
        read_as_process(&file);
}

#endif
