#include "analysis/io.h"

#include "timeline/recorded.h"

#include <stdio.h>
#include <sys/socket.h>
#include <unistd.h>

enum {
    SHORT_INPUT = 128,
    LONGEST_INPUT = 4096,
};

/* A line that is older than this at the end is just the last of the log, and no last words. */
#define LAST_WORDS_NS UINT64_C(60000000000)

static bool starts_with(struct lap_text text, const char *prefix)
{
    return text.size >= strlen(prefix) && memcmp(text.start, prefix, strlen(prefix)) == 0;
}

/* Event loops read these all the time, to wake up or to keep statistics. */
static bool is_housekeeping(struct lap_text file)
{
    return starts_with(file, "anon_inode:") || starts_with(file, "/proc/") ||
           starts_with(file, "/sys/") || starts_with(file, "netlink ");
}

/* Each read of such a socket is one whole message. */
static bool has_messages(struct lap_text file)
{
    return starts_with(file, "udp ") || starts_with(file, "unixgram ");
}

static bool is_socket(struct lap_text file)
{
    return starts_with(file, "tcp ") || starts_with(file, "unix ") || has_messages(file);
}

/* Shells read a byte at a time, and many servers a header and then its body. */
static bool continues(const struct lap_last_input *input, const struct lap_event *event)
{
    struct lap_text file = lap_recorded_file(event);

    return input->reads && input->fd == lap_recorded_int(event, "fd") && !input->is_answered &&
           input->is_decrypted == (event->class->recorded == LAP_RECORDED_PLAIN_INPUT) &&
           input->length == input->bytes.count && input->length && input->length < SHORT_INPUT &&
           input->bytes.items[input->length - 1] != '\n' && lap_text_is(file, input->file) &&
           !has_messages(file);
}

static bool add_input(struct lap_last_input *input, const struct lap_event *event)
{
    struct lap_text file = lap_recorded_file(event);
    size_t size;
    const uint8_t *bytes = lap_reference_contents(lap_recorded_data(event), &size);

    if (!continues(input, event))
        input->reads = input->length = input->bytes.count = 0;
    size = LAP_MIN(size, LONGEST_INPUT);
    if (size && !LAP_VEC_RESERVE(&input->bytes, input->bytes.count + size))
        return false;
    if (size)
        memcpy(input->bytes.items + input->bytes.count, bytes, size);
    input->bytes.count += size;
    input->reads++;
    input->tid = event->tid;
    input->fd = (int32_t)lap_recorded_int(event, "fd");
    input->time_ns = event->time_ns;
    input->caller = lap_recorded_caller(event);
    input->length += (uint64_t)lap_recorded_int(event, "result");
    input->is_decrypted = event->class->recorded == LAP_RECORDED_PLAIN_INPUT;
    input->is_answered = false;
    snprintf(input->file, sizeof input->file, "%.*s", (int)file.size, file.start);
    return true;
}

static void end_line(struct lap_io_summary *io, struct lap_last_line *line)
{
    while (line->size && strchr(" \t\r", line->text[line->size - 1]))
        line->size--;
    line->text[line->size] = '\0';
    if (line->size)
        io->lines[io->line_total++ % LAP_LAST_LINES] = *line;
    line->size = 0;
}

static void add_to_line(struct lap_io_summary *io, struct lap_last_line *line, const uint8_t *bytes,
                        size_t size)
{
    for (size_t i = 0; i < size; i++) {
        if (bytes[i] == '\n')
            end_line(io, line);
        else if (line->size < LAP_LONGEST_LINE)
            line->text[line->size++] = bytes[i] ? (char)bytes[i] : ' ';
    }
}

static void add_lines(struct lap_io_summary *io, struct lap_last_line *line,
                      const struct lap_event *event)
{
    const struct lap_reference *data = lap_recorded_data(event);
    size_t size;
    const uint8_t *bytes = lap_reference_contents(data, &size);

    line->tid = event->tid;
    line->time_ns = event->time_ns;
    add_to_line(io, line, bytes, size);
    if (size && size < data->length)
        add_to_line(io, line, (const uint8_t *)"...", strlen("..."));
    if (size < data->length || line->is_syslog)
        end_line(io, line);
}

static void note_output(struct lap_last_input *input, int64_t fd)
{
    input->is_answered |= input->fd == fd;
}

static bool see(struct lap_report_part *part, struct lap_report_thread *thread,
                const struct lap_event *event)
{
    enum lap_recorded what = event->class->recorded;
    struct lap_io_summary *io = part->state;

    if (!thread || !what || what > LAP_RECORDED_CLOSE || lap_report_is_over(part->report, event))
        return true;

    struct lap_last_input *input = lap_part_thread(part, thread);
    int64_t fd = lap_recorded_int(event, "fd");
    bool moved = lap_recorded_int(event, "result") > 0;

    if (what == LAP_RECORDED_SYSLOG) {
        add_lines(io, &(struct lap_last_line){.is_syslog = true}, event);
    } else if (what == LAP_RECORDED_INPUT || what == LAP_RECORDED_PLAIN_INPUT) {
        if (!moved || (lap_recorded_int(event, "flags") & MSG_PEEK) ||
            is_housekeeping(lap_recorded_file(event)))
            return true;
        return add_input(input, event) &&
               (!is_socket(lap_recorded_file(event)) || add_input(&io->last_request, event));
    } else {
        note_output(input, fd);
        note_output(&io->last_request, fd);
        if (what == LAP_RECORDED_OUTPUT && fd == STDERR_FILENO && moved)
            add_lines(io, &io->unfinished, event);
    }
    return true;
}

static void choose_input(struct lap_report_part *part)
{
    const struct lap_report_thread *culprit = lap_report_culprit(part->report);
    struct lap_io_summary *io = part->state;

    LAP_VEC_FOR (thread, &part->report->threads) {
        const struct lap_last_input *input = lap_part_thread(part, *thread);

        if (input->reads && (!io->input || input->time_ns > io->input->time_ns))
            io->input = input;
        if (input->reads && *thread == culprit)
            break;
    }
    if (io->input && io->last_request.reads && !is_socket(lap_text_of(io->input->file)))
        io->request = &io->last_request;
}

static bool finish(struct lap_report_part *part)
{
    struct lap_report *report = part->report;
    struct lap_io_summary *io = part->state;

    choose_input(part);
    end_line(io, &io->unfinished);

    /* A process that goes on has no last words. */
    bool goes_on = !report->cause || report->cause->kind == LAP_CAUSE_SNAPSHOT ||
                   report->cause->kind == LAP_CAUSE_SLOW;
    const struct lap_last_line *last =
        io->line_total ? lap_last_line_at(io, lap_last_line_count(io) - 1) : NULL;
    if (last && !goes_on && !(report->message && *report->message) &&
        lap_report_age(report, last->time_ns) < LAST_WORDS_NS)
        report->message = last->text;
    return true;
}

static void free_inputs(struct lap_report_part *part)
{
    LAP_VEC_FOR (thread, &part->report->threads)
        LAP_VEC_FREE(&((struct lap_last_input *)lap_part_thread(part, *thread))->bytes);
    LAP_VEC_FREE(&((struct lap_io_summary *)part->state)->last_request.bytes);
}

const struct lap_analysis lap_io_analysis = {
    .size = sizeof(struct lap_io_summary),
    .thread_size = sizeof(struct lap_last_input),
    .roles = LAP_ROLES(PROGRAM),
    .see = see,
    .finish = finish,
    .free = free_inputs,
};
