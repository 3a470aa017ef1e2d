/* The parts of the report that need the binaries. Helpers return false when out of memory. */
#include "analysis/report.h"

#include "base/file.h"
#include "base/macros.h"
#include "base/parse.h"
#include "base/timespec.h"
#include "symbols/binary.h"

#include <inttypes.h>
#include <signal.h>
#include <sys/stat.h>

enum {
    LONGEST_SOURCE_LINE = 200,
};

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

/* An exception's message is its type, and then what() if it has that. */
static bool name_exception(struct lap_report *report)
{
    const struct lap_cause *cause = report->cause;

    if (!cause || !*cause->exception_type)
        return true;

    /* The demangler knows whole symbols, so it is given that of the type's description. */
    static const char prefix[] = "typeinfo for ";
    const char *symbol = lap_pool_format(&report->pool, "_ZTI%s", cause->exception_type);
    const char *name = symbol ? lap_demangle(&report->pool, symbol) : NULL;
    name = name && strncmp(name, prefix, sizeof prefix - 1) == 0 ? name + sizeof prefix - 1
                                                                 : cause->exception_type;
    report->message =
        lap_pool_format(&report->pool, "%s%s%s", name, *cause->message ? ": " : "", cause->message);
    return report->message != NULL;
}

static bool locate_cause(struct lap_report *report)
{
    static const struct lap_stack no_stack;
    const struct lap_report_thread *thread = lap_report_culprit(report);
    const struct lap_stack *stack = thread ? &thread->stack : &no_stack;

    if (thread && lap_stack_of_throw(report->options.symbols, report->process, report->cause, stack,
                                     &report->thrown, NULL) < 0)
        return false;
    report->where_stack = stack = report->thrown.frames.count ? &report->thrown : stack;
    report->diagnosis = thread ? thread->diagnosis : NULL;
    /* A late span's thread is still at the span's end only if it made the dump itself. */
    if (!lap_cause_is(report->cause, LAP_CAUSE_SLOW) || stack->in_recorder)
        report->where = lap_stack_culprit(stack);
    if (report->where)
        report->source_line = read_source_line(&report->pool, report->where);
    return lap_signature_make(&report->pool, report->process, report->cause, stack,
                              &report->signature) &&
           place_fault(report) && name_exception(report);
}

int lap_report_explain(struct lap_report *report, struct lap_error *err)
{
    LAP_VEC_FOR (slot, &report->threads) {
        struct lap_report_thread *thread = *slot;
        int status = lap_stack_build(report->options.symbols, report->process, thread->state,
                                     LAP_MAX_STACK_DEPTH, &thread->stack, err);

        if (status < 0)
            return status;
        if (thread->cause)
            thread->diagnosis = lap_diagnose(report->process, thread->cause, &thread->stack);
        if (!lap_memories_add(&thread->memories, &thread->events, &report->types,
                              report->options.full, &report->pool))
            return lap_fail_memory(err);
    }
    return !report->process || locate_cause(report) ? 0 : lap_fail_memory(err);
}
