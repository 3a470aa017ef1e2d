#include "views/hw/lines.h"

#include "views/hw/ids.h"

#include <inttypes.h>

/* Deeper calls show their depth as a number, or a runaway recursion would take quadratic space. */
#define MAX_INDENT 40

int lap_flow_lines_open(struct lap_flow_lines *lines, const struct lap_hw_plan *plan,
                        struct lap_hw_image *image, const struct lap_flow_options *options,
                        struct lap_error *err)
{
    *lines = (struct lap_flow_lines){options, {image}, {plan, &lines->sites}};

    int status = lap_out_open(&lines->lead, -1, err);
    return status < 0 ? status : lap_out_open(&lines->scratch, -1, err);
}

void lap_flow_lines_free(struct lap_flow_lines *lines)
{
    lap_hw_reader_free(&lines->reader);
    lap_hw_sites_free(&lines->sites);
    lap_out_close(&lines->lead);
    lap_out_close(&lines->scratch);
}

void lap_flow_show_heading(const struct lap_flow_lines *lines, const struct lap_hw_thread *thread,
                           bool first)
{
    struct lap_out *out = lines->out;

    if (lines->options->json)
        return;
    lap_out_string(out, first ? "" : "\n");
    if (thread->tid == LAP_UNKNOWN)
        lap_out_string(out, "Unknown threads");
    else
        lap_out_format(out, "Thread %d", thread->tid);
    if (thread->name) {
        lap_out_string(out, " (");
        lap_out_text_string(out, thread->name);
        lap_out_char(out, ')');
    }
    if (thread->pid != LAP_UNKNOWN)
        lap_out_format(out, " of process %d", thread->pid);
    if (thread->cpu != LAP_UNKNOWN)
        lap_out_format(out, " on cpu %d", thread->cpu);
    lap_out_char(out, '\n');
}

static void word_lead(struct lap_flow_lines *lines, uint64_t time)
{
    const struct lap_hw_stretch *stretch = lines->stretch;
    struct lap_out *lead = &lines->lead;

    lead->used = 0;
    if (lines->options->json) {
        lap_hw_json_id(lead, "{\"pid\":", stretch->tid == LAP_UNKNOWN ? LAP_UNKNOWN : stretch->pid);
        lap_hw_json_id(lead, ",\"tid\":", stretch->tid);
        lap_hw_json_id(lead, ",\"cpu\":", stretch->cpu);
        lap_hw_json_number(lead, ",\"time_ns\":", time, time);
        lap_hw_json_number(lead, ",\"ticks\":", lines->counter, lines->counter);
        lap_out_char(lead, ',');
        return;
    }
    lap_out_string(lead, "  ");
    if (time)
        lap_out_format(lead, "%" PRIu64 ".%09" PRIu64 "  ", time / 1000000000, time % 1000000000);
    else if (lines->counter)
        lap_out_format(lead, "%" PRIu64 " ticks  ", lines->counter);
    if (stretch->cpu != LAP_UNKNOWN)
        lap_out_format(lead, "cpu %-3d ", stretch->cpu);
}

static void start_line(struct lap_flow_lines *lines, const struct lap_hw_stretch *stretch,
                       uint64_t counter, uint64_t time)
{
    if (LAP_UNLIKELY(stretch != lines->stretch || counter != lines->counter)) {
        lines->stretch = stretch;
        lines->counter = counter;
        word_lead(lines, time);
    }
    lap_out_bytes(lines->out, lines->lead.data, lines->lead.used);
}

static void end_line(struct lap_flow_lines *lines)
{
    if (lines->options->json)
        lap_out_char(lines->out, '}');
    lap_out_char(lines->out, '\n');
}

static void word_members(struct lap_out *out, const struct lap_hw_site *site)
{
    lap_out_string(out, "\"address\":\"");
    lap_out_address(out, site->address);
    lap_out_string(out, "\",\"function\":");
    lap_out_json_string(out, site->name.function);
    lap_hw_json_number(out, ",\"offset\":", site->name.function, site->name.offset);
    lap_out_string(out, ",\"file\":");
    lap_out_json_string(out, site->name.file);
    lap_hw_json_number(out, ",\"line\":", site->name.file, site->name.line);
    lap_out_string(out, ",\"module\":");
    lap_out_json_string(out, site->place.mapping ? site->place.mapping->path : NULL);
}

/* main+0x16, or libc.so.6+0x26020 where there is no symbol. */
static void word_function(struct lap_out *out, const struct lap_hw_site *site)
{
    uint64_t offset = site->name.function ? site->name.offset : site->place.file_address;

    lap_out_text_string(out, site->name.function ? site->name.function : lap_hw_site_module(site));
    if (offset) {
        lap_out_char(out, '+');
        lap_out_address(out, offset);
    }
}

/* The source line, or else the file that holds the code. */
static void word_origin(struct lap_out *out, const struct lap_hw_site *site)
{
    lap_out_text_string(out,
                        site->name.file ? basename(site->name.file) : lap_hw_site_module(site));
    if (site->name.file)
        lap_out_format(out, ":%u", site->name.line);
}

static void word_label(struct lap_flow_lines *lines, struct lap_hw_site *site)
{
    struct lap_out *out = &lines->scratch;

    out->used = 0;
    lap_hw_site_name(&lines->sites, site);
    if (lines->options->json) {
        word_members(out, site);
    } else {
        lap_out_address(out, site->address);
        lap_out_char(out, ' ');
        word_function(out, site);
        if (site->name.function || site->name.file) {
            lap_out_string(out, " (");
            word_origin(out, site);
            lap_out_char(out, ')');
        }
    }
    site->label = lap_pool_copy(&lines->sites.pool, out->data, out->used);
    site->label_size = site->label ? out->used : 0;
    lines->sites.out_of_memory |= !site->label || out->error;
}

static void show_site(struct lap_flow_lines *lines, struct lap_hw_site *site)
{
    if (LAP_UNLIKELY(!site->label))
        word_label(lines, site);
    lap_out_bytes(lines->out, site->label, site->label_size);
}

static struct lap_hw_site *site_of(struct lap_flow_lines *lines, const struct lap_hw_step *step,
                                   uint64_t address)
{
    return lap_hw_site_at(&lines->sites, step->stretch->pid, address, step->about);
}

/* A member that is an object for a site, or null. */
static void show_member(struct lap_flow_lines *lines, const char *key, struct lap_hw_site *site)
{
    lap_out_string(lines->out, key);
    if (!site) {
        lap_out_string(lines->out, "null");
        return;
    }
    lap_out_char(lines->out, '{');
    show_site(lines, site);
    lap_out_char(lines->out, '}');
}

static void show_gap(struct lap_flow_lines *lines, enum lap_hw_gap gap, struct lap_hw_site *site)
{
    if (lines->options->json) {
        lap_out_format(lines->out, "\"address\":null,\"gap\":\"%s\"", lap_hw_gap_name(gap));
        show_member(lines, ",\"at\":", site);
        return;
    }
    lap_out_format(lines->out, "[gap] %s%s", lap_hw_gap_reason(gap), site ? ", at " : "");
    if (site)
        show_site(lines, site);
}

static void show_instructions(struct lap_flow_lines *lines, const struct lap_hw_step *step,
                              uint32_t skip)
{
    uint64_t address = step->address;

    for (uint32_t i = 0; i < step->count; address += step->sizes ? step->sizes[i] : 4, i++) {
        if (i < skip)
            continue;
        start_line(lines, step->stretch, step->counter, step->time);
        show_site(lines, site_of(lines, step, address));
        end_line(lines);
    }
}

static void show_branch(struct lap_flow_lines *lines, const struct lap_hw_step *step)
{
    static const char blanks[] = "            ";
    bool starts = step->kind == LAP_STEP_START, runs = step->kind == LAP_STEP_RUN;
    const char *kind = runs ? lap_hw_branch_name(step->branch) : starts ? "start" : "interrupt";
    struct lap_hw_site *target = step->target ? site_of(lines, step, step->target) : NULL;
    struct lap_hw_site *site = site_of(lines, step, runs ? step->last : step->address);
    struct lap_out *out = lines->out;

    start_line(lines, step->stretch, step->counter, step->time);
    if (lines->options->json) {
        lap_out_string(out, "\"kind\":\"");
        lap_out_string(out, kind);
        lap_out_string(out, "\",");
        show_site(lines, site);
        show_member(lines, ",\"target\":", target);
    } else {
        char *column = memcpy(lap_out_room(out, sizeof blanks), blanks, sizeof blanks);

        for (size_t i = 0; kind[i]; i++)
            column[i] = kind[i];
        lap_out_advance(out, column + strlen(blanks));
        show_site(lines, site);
        if (target) {
            lap_out_string(out, " -> ");
            show_site(lines, target);
        }
    }
    end_line(lines);
}

void lap_flow_show_step(struct lap_flow_lines *lines, const struct lap_hw_step *step, uint32_t skip)
{
    enum lap_flow_form form = lines->options->form;

    if (LAP_UNLIKELY(step->kind == LAP_STEP_GAP)) {
        start_line(lines, step->stretch, step->counter, step->time);
        show_gap(lines, step->gap, step->address ? site_of(lines, step, step->address) : NULL);
        end_line(lines);
    } else if (lap_flow_line_count(form, step)) {
        if (form == LAP_FLOW_INSTRUCTIONS)
            show_instructions(lines, step, skip);
        else
            show_branch(lines, step);
    }
}

static void show_call_text(struct lap_out *out, const struct lap_hw_call *call)
{
    const struct lap_hw_site *site = call->site;

    if (call->kind == LAP_CALL_RESUME) {
        lap_out_string(out, "... ");
        lap_out_text_string(out,
                            site->name.function ? site->name.function : lap_hw_site_module(site));
    } else if (site->place.mapping) {
        word_function(out, site);
    } else {
        lap_out_address(out, site->address);
    }
    if (call->from && call->from->place.mapping) {
        lap_out_string(out, " (from ");
        word_origin(out, call->from);
        lap_out_char(out, ')');
    }
}

void lap_flow_show_call(struct lap_flow_lines *lines, const struct lap_hw_call *call,
                        uint64_t depth)
{
    struct lap_out *out = lines->out;

    start_line(lines, call->stretch, call->counter, call->time);
    if (lines->options->json) {
        lap_hw_json_number(out, "\"depth\":", true, depth);
        lap_out_char(out, ',');
    } else {
        size_t width = 2 * LAP_MIN(depth, MAX_INDENT);

        lap_out_advance(out, (char *)memset(lap_out_room(out, width), ' ', width) + width);
        if (depth > MAX_INDENT)
            lap_out_format(out, "[%" PRIu64 "] ", depth);
    }
    if (call->kind == LAP_CALL_GAP) {
        show_gap(lines, call->gap, call->site);
    } else if (lines->options->json) {
        lap_out_string(out, call->kind == LAP_CALL_ENTER ? "\"kind\":\"call\","
                                                         : "\"kind\":\"resume\",");
        show_site(lines, call->site);
        show_member(lines, ",\"from\":", call->from);
    } else {
        show_call_text(out, call);
    }
    end_line(lines);
}

void lap_flow_show_end(struct lap_flow_lines *lines, struct lap_hw_site *last)
{
    if (lines->options->json || !last)
        return;
    lap_out_string(lines->out, "  The last instruction is at ");
    show_site(lines, last);
    end_line(lines);
}
