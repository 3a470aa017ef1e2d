/* The parts of the report that need the binaries. Helpers return false when out of memory. */
#include "views/report/report.h"

#include "base/file.h"
#include "base/macros.h"
#include "base/map.h"
#include "base/parse.h"
#include "base/timespec.h"

#include <inttypes.h>
#include <signal.h>
#include <sys/stat.h>

enum {
    LONGEST_SOURCE_LINE = 200,
};

struct explaining {
    struct lap_report *report;
    struct lap_type_cache types;
    lap_extents extents;
};

static bool add_value(struct explaining *self, struct lap_report_memory *memory)
{
    return lap_typed_decode(&self->types, memory->event, memory->reference,
                            self->report->options.full, &self->report->pool, &memory->typed);
}

static uint64_t content_key(const struct lap_reference *reference)
{
    uint64_t facts[] = {reference->address, reference->length, reference->state, reference->size,
                        reference->type ? lap_hash(reference->type, strlen(reference->type), 0)
                                        : 0};

    return lap_hash(reference->head, reference->head_size, lap_hash(facts, sizeof facts, 0));
}

static bool add_memories(struct explaining *self, struct lap_report_thread *thread)
{
    LAP_SCOPED(lap_map_free) struct lap_map seen = {0};

    for (size_t i = lap_recent_count(&thread->events); i-- > 0;) {
        const struct lap_event *event = lap_recent_at(&thread->events, i);

        if (!lap_extents_of(event, &self->extents))
            return false;
        LAP_VEC_FOR (extent, &self->extents) {
            struct lap_report_memory memory = {event, extent->field, extent->reference};

            if (!extent->reference || lap_map_get(&seen, content_key(extent->reference)))
                continue;
            if (!lap_map_put(&seen, content_key(extent->reference), thread) ||
                !add_value(self, &memory) || !LAP_VEC_PUSH(&thread->memories, memory))
                return false;
        }
    }
    return true;
}

static bool add_pointer_memory(struct explaining *self, struct lap_report_pointer *pointer)
{
    for (size_t i = lap_recent_count(&pointer->events); i-- > 0;) {
        const struct lap_event *event = lap_recent_at(&pointer->events, i);
        struct lap_cover cover = {pointer->cover.address, pointer->cover.slack};

        if (!lap_extents_of(event, &self->extents))
            return false;

        const struct lap_extent *extent = lap_cover_match(&cover, &self->extents);
        if (extent && extent->reference) {
            pointer->memory = (struct lap_report_memory){event, extent->field, extent->reference};
            return add_value(self, &pointer->memory);
        }
    }
    return true;
}

/* A source file that was edited after the build would show some other line. */
static const char *read_source_line(struct lap_pool *pool, const struct lap_frame *frame)
{
    LAP_SCOPED(lap_file_unmap) struct lap_file file = {0};
    const struct lap_location *at = &frame->location;
    struct stat status;

    /* Only the age of the file that ran, and not of a copy, tells when the build was made. */
    if (!frame->binary || !lap_binary_path(frame->binary) ||
        strcmp(lap_binary_path(frame->binary), frame->module->path) != 0)
        return NULL;
    if (!at->file || *at->file != '/' || !at->line || stat(at->file, &status) < 0 ||
        !S_ISREG(status.st_mode) ||
        lap_timespec_ns(status.st_ctim) > lap_binary_modified_ns(frame->binary) ||
        lap_file_map(at->file, &file, NULL) < 0)
        return NULL;

    struct lap_text rest = {(const char *)file.data, file.size}, line = {0};
    for (unsigned i = 0; i < at->line; i++) {
        if (!rest.size)
            return NULL;
        line = lap_text_split(&rest, "\n");
    }
    return line.size ? lap_pool_copy(pool, line.start, LAP_MIN(line.size, LONGEST_SOURCE_LINE))
                     : NULL;
}

static bool add_modules(struct lap_report *report)
{
    const struct lap_process *process = report->process;

    LAP_VEC_FOR (module, &process->modules)
        if (!LAP_VEC_PUSH(&report->modules, (struct lap_report_module){module}))
            return false;
    LAP_VEC_FOR (thread, &report->threads)
        LAP_VEC_FOR (frame, &(*thread)->stack.frames) {
            if (!frame->module)
                continue;

            struct lap_report_module *entry =
                &report->modules.items[frame->module - process->modules.items];
            if (entry->on_stack)
                continue;
            entry->on_stack = true;
            entry->binary = frame->binary;
            entry->debug_path = frame->binary ? lap_binary_debug_path(frame->binary) : NULL;
            entry->replaced = !frame->binary && lap_symbols_find(report->options.symbols,
                                                                 frame->module->path, NULL, 0);
        }
    return true;
}

const char *lap_report_module_state(const struct lap_report_module *entry)
{
    if (!entry->on_stack)
        return NULL;
    if (entry->binary && !entry->module->build_id_size)
        return "trusted, as it has not changed since it was loaded";
    if (entry->binary)
        return entry->debug_path ? "found" : "found without debug information";
    if (!entry->replaced)
        return "not found";
    return entry->module->build_id_size ? "the file is now another build, and was not used"
                                        : "the file may have changed since, and was not used";
}

static bool place_fault(struct lap_report *report)
{
    const struct lap_cause *cause = report->cause;
    const struct lap_process *process = report->process;

    /* Of other signals, the address is that of the instruction. */
    if (!lap_cause_has_address(cause) || (cause->signal != SIGSEGV && cause->signal != SIGBUS))
        return true;

    const struct lap_module *module = lap_process_module_at(process, cause->address, LAP_AT_DUMP);
    if (!module && !(module = lap_process_module_at(process, cause->address, process->dump_ns)))
        return true;

    struct lap_binary *binary = lap_resolve_module(report->options.symbols, process, module);
    uint64_t address = cause->address - module->bias, start = 0;
    const char *symbol = binary ? lap_binary_symbol(binary, address, &start) : NULL;
    const char *name = lap_module_name(module);

    report->fault_place = symbol ? lap_pool_format(&report->pool, "%s+0x%" PRIx64 " in %s", symbol,
                                                   address - start, name)
                                 : lap_pool_format(&report->pool, "%s+0x%" PRIx64, name, address);
    return report->fault_place != NULL;
}

static bool summarise(struct lap_report *report)
{
    static const struct lap_stack no_stack;
    const struct lap_process *process = report->process;
    const struct lap_cause *cause = report->cause;
    const struct lap_report_thread *thread = lap_report_culprit(report);
    const struct lap_stack *stack = thread ? &thread->stack : &no_stack;
    const char *sentence = "was dumped; the cause is not in what could be read";

    if (cause)
        sentence = lap_cause_sentence(&report->pool, process, cause,
                                      thread ? thread->diagnosis : LAP_DIAGNOSIS_NONE);
    if (!sentence || !lap_signature_make(&report->pool, process, cause, stack, &report->signature))
        return false;
    report->summary = lap_pool_format(
        &report->pool, "%s %s", *process->program ? process->program : "The program", sentence);
    /* A late span's thread is still at the span's end only if it made the dump itself. */
    report->where =
        lap_cause_is(cause, "slow") && !stack->in_recorder ? NULL : lap_stack_culprit(stack);
    if (report->where)
        report->source_line = read_source_line(&report->pool, report->where);
    return report->summary && place_fault(report) && add_modules(report);
}

static int explain_thread(struct explaining *self, struct lap_report_thread *thread,
                          struct lap_error *err)
{
    struct lap_report *report = self->report;
    int status = lap_stack_build(report->options.symbols, report->process, thread->state,
                                 LAP_MAX_STACK_DEPTH, &thread->stack, err);

    if (status < 0)
        return status;
    if (thread->cause) {
        thread->diagnosis = lap_diagnose(report->process, thread->cause, &thread->stack);
        thread->sentence =
            lap_cause_sentence(&report->pool, report->process, thread->cause, thread->diagnosis);
    }
    return (!thread->cause || thread->sentence) && add_memories(self, thread)
               ? 0
               : lap_fail_memory(err);
}

int lap_report_explain(struct lap_report *report, struct lap_error *err)
{
    struct explaining self = {report, {report->options.symbols}};
    int status = 0;

    report->summary = "This trace is not a dump, so it has no cause and no stacks";
    for (size_t i = 0; i < report->threads.count && status == 0; i++)
        status = explain_thread(&self, report->threads.items[i], err);
    LAP_VEC_FOR (pointer, &report->pointers)
        if (status == 0 && !add_pointer_memory(&self, pointer))
            status = lap_fail_memory(err);
    if (status == 0 && report->process && !summarise(report))
        status = lap_fail_memory(err);
    lap_type_cache_free(&self.types);
    LAP_VEC_FREE(&self.extents);
    return status;
}
