/*
 * From records to events: fields by the kernel's formats, and tasks by the model. Records must
 * come in time order. The same for a live buffer and a file.
 */
#ifndef LAP_KERNEL_DECODER_H
#define LAP_KERNEL_DECODER_H

#include "kernel/format.h"
#include "kernel/names.h"

/* Formats are parsed at their first event, since a file may list thousands and use five. */
struct lap_format_slot {
    struct lap_format *format;
    const char *system;
    struct lap_text text;
    bool complained; /* That a record with this id could not be read. */
};

/* Where a record comes from. */
struct lap_origin {
    struct lap_model_cpu *cpu;
    const char *instance; /* The name of a file's second or later buffer; else NULL. */
    int32_t numa_node;    /* LAP_UNKNOWN: do not append it. */
};

struct lap_decoder {
    struct lap_event event;
    struct lap_trace trace;
    struct lap_page_layout layout;
    struct lap_model model;
    struct lap_problems *problems;
    LAP_VEC(struct lap_format_slot) formats; /* By id. */
    struct lap_names symbols, constants;
    struct lap_pool pool;    /* As long as the decoder. */
    struct lap_pool scratch; /* As long as the event. */

    struct lap_event_class loss_class, wrap_class;
    struct lap_task former; /* The tid that a thread gave up in exec. */
    struct lap_field loss_fields[4], extra[12], context[5];
};

void lap_decoder_init(struct lap_decoder *decoder);
void lap_decoder_free(struct lap_decoder *decoder);

/* Both texts are borrowed. Gives the format's id, or a lap_status. */
int lap_decoder_add_format(struct lap_decoder *decoder, const char *system, struct lap_text text,
                           struct lap_error *err);

/* NULL if there is none, or it cannot be parsed, which is reported once. */
struct lap_format *lap_decoder_format(struct lap_decoder *decoder, uint16_t id);

/*
 * Fills decoder->event, with the frames of `stack` appended if that is not NULL. False if the
 * record gives no event: it is hidden, or it is unreadable, which is reported.
 */
bool lap_decoder_decode(struct lap_decoder *decoder, const struct lap_ftrace_record *record,
                        const struct lap_origin *origin, const struct lap_ftrace_record *stack);

/* Puts what lap_model_apply() found in decoder->event, whose class is set. */
void lap_decoder_add_tasks(struct lap_decoder *decoder, const struct lap_task_event *event,
                           struct lap_event_tasks tasks);

struct lap_kernel_loss {
    int64_t from_ns, until_ns;
    uint64_t count; /* 0 if unknown. */
    const char *reason;
    bool is_wrap; /* See LAP_ROLE_WRAP. */
};

/* Tells the model, and fills decoder->event. */
void lap_decoder_lose(struct lap_decoder *decoder, const struct lap_kernel_loss *loss,
                      const struct lap_origin *origin);

/* Learns the name of the task that is running when a CPU's records begin, from a later one. */
void lap_decoder_preview(struct lap_decoder *decoder, const struct lap_ftrace_record *records,
                         size_t count);

/* fields.c: fills format->values from a record that has format->min_size bytes. */
void lap_decoder_read_others(struct lap_decoder *decoder, const struct lap_format *format,
                             const struct lap_ftrace_record *record);

#endif
