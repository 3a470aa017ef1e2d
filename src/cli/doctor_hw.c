#include "cli/doctor_hw.h"

#include "build_features.h"
#include "cli/cli.h"
#include "hw/hw.h"

#if LAP_HAVE_HW && LAP_HAVE_PACK

#include "base/destination.h"
#include "capture/self_test.h"
#include "hw/perf/write.h"
#include "pack/write.h"

#include <inttypes.h>
#include <stdio.h>
#include <sys/mman.h>

#define FOLDER "lastlap-hw-test"
#define DEFAULT_OUTPUT FOLDER ".tar.zst"

/* What goes into the file. */
struct findings {
    struct lap_problems problems; /* They go into the report. */
    struct lap_self_test test;
    int report, stepped, trace; /* Nameless files. */
};

static void findings_free(struct findings *findings)
{
    const int files[] = {findings->report, findings->stepped, findings->trace};

    lap_self_test_free(&findings->test);
    for (size_t i = 0; i < LAP_COUNT(files); i++)
        if (files[i] >= 0)
            close(files[i]);
}

static void note_problem(struct lap_problems *self, enum lap_severity severity,
                         const struct lap_error *problem)
{
    (void)severity;
    dprintf(LAP_CONTAINER(self, struct findings, problems)->report, "warning: %s\n",
            problem->message);
}

static int run_test(struct findings *findings, struct lap_collector *collector, bool per_cpu,
                    struct lap_error *err)
{
    struct lap_self_test *test = &findings->test;
    char path[32];
    int status =
        lap_self_test_record(test, collector, &(struct lap_hw_capture_options){per_cpu}, err);

    if (status == 0)
        status = lap_perf_write(&test->recording, findings->trace, err);
    snprintf(path, sizeof path, "/proc/self/fd/%d", findings->trace);
    return status < 0 ? status : lap_self_test_compare(test, path, &findings->problems, err);
}

static int write_notes(const struct findings *findings, const struct lap_collector *collector,
                       const char *verdict, struct lap_error *err)
{
    LAP_SCOPED(lap_out_close) struct lap_out report = {0};
    LAP_SCOPED(lap_out_close) struct lap_out stepped = {0};
    const struct lap_self_test *test = &findings->test;

    if (lap_out_open(&report, findings->report, err) < 0 ||
        lap_out_open(&stepped, findings->stepped, err) < 0)
        return LAP_NO_MEMORY;
    lap_out_format(&report, "result: %s\nbuffers: per %s\nconfig: 0x%" PRIx64 "\n", verdict,
                   test->request.per_cpu ? "CPU" : "thread", (uint64_t)collector->attr.config);
    lap_self_test_describe_machine(&collector->pmu, &report);
    for (size_t i = 0; i < LAP_SELF_TEST_CHILDREN; i++)
        LAP_VEC_FOR (address, &test->children[i].stepped)
            lap_out_format(&stepped, "%d 0x%" PRIx64 "\n", test->children[i].pid, *address);
    return lap_out_flush(&report) || lap_out_flush(&stepped) ? lap_fail_memory(err) : 0;
}

static int add_file(struct lap_unpacked *files, const char *prefix, const char *name, int fd,
                    struct lap_error *err)
{
    char path[32];

    if (!LAP_VEC_PUSH(&files->files, (struct lap_packed_file){.fd = -1}))
        return lap_fail_memory(err);

    struct lap_packed_file *file = &files->files.items[files->files.count - 1];
    if (asprintf(&file->name, "%s%s", prefix, name) < 0) {
        file->name = NULL;
        return lap_fail_memory(err);
    }
    snprintf(path, sizeof path, "/proc/self/fd/%d", fd);
    return lap_file_map(fd < 0 ? name : path, &file->content, err);
}

/* This program goes in too, under root/, since the trace cannot be decoded without its code. */
static int write_file(const struct findings *findings, const char *path, struct lap_error *err)
{
    LAP_AUTO(lap_pack_close) struct lap_unpacked *files = calloc(1, sizeof *files);
    LAP_SCOPED(lap_destination_close) struct lap_destination file = {0};
    LAP_AUTO_FREE char *program = realpath("/proc/self/exe", NULL);
    int status = files && program ? add_file(files, "", "report.txt", findings->report, err)
                                  : lap_fail_memory(err);

    if (status == 0)
        status = add_file(files, "", "stepped.txt", findings->stepped, err);
    if (status == 0 && findings->test.recording.buffers.count)
        status = add_file(files, "", "perf.data", findings->trace, err);
    if (status == 0)
        status = add_file(files, "root", program, -1, err);
    if (status == 0)
        status = lap_destination_open(&file, path, err);
    if (status == 0)
        status = lap_pack_write(files, FOLDER, &file.out, NULL, err);
    return status < 0 ? status : lap_destination_publish(&file, err);
}

static void show_verdict(const struct lap_self_test *test, const struct lap_pmu *pmu,
                         const char *failure)
{
    struct lap_out *out = lap_cli_output();

    lap_out_format(out, "%-5s %-15s ", failure ? "FAIL" : "ok", pmu->name);
    if (failure)
        lap_out_text_string(out, failure);
    else
        lap_out_format(out, "traced per %s, two threads' %zu instructions are those that ran",
                       test->request.per_cpu ? "CPU" : "thread",
                       test->children[0].stepped.count + test->children[1].stepped.count);
    lap_out_char(out, '\n');
}

static int test_unit(bool per_cpu, const char *output)
{
    LAP_AUTO(lap_collector_close) struct lap_collector *collector = NULL;
    LAP_SCOPED(findings_free)
    struct findings findings = {
        .problems = {note_problem},
        .report = memfd_create("report", MFD_CLOEXEC),
        .stepped = memfd_create("stepped", MFD_CLOEXEC),
        .trace = memfd_create("trace", MFD_CLOEXEC),
    };
    struct lap_error err, failure;
    int status = findings.report < 0 || findings.stepped < 0 || findings.trace < 0
                     ? lap_fail_errno(&err, NULL, "cannot make a temporary file")
                     : lap_collector_open(&collector, &err);

    if (status < 0)
        return lap_cli_finish(status, &err);

    bool passed = run_test(&findings, collector, per_cpu, &failure) == 0;
    show_verdict(&findings.test, &collector->pmu, passed ? NULL : failure.message);
    output = output ? output : DEFAULT_OUTPUT;
    status = write_notes(&findings, collector, passed ? "ok" : failure.message, &err);
    if (status == 0)
        status = write_file(&findings, output, &err);
    if (status == 0) {
        lap_out_format(lap_cli_output(), "%21s for a bug report, attach ", "");
        lap_out_text_string(lap_cli_output(), output);
        lap_out_char(lap_cli_output(), '\n');
    }
    status = lap_cli_finish(status, &err);
    return passed ? status : LAP_EXIT_FAILED;
}

#else

static int test_unit(bool per_cpu, const char *output)
{
    struct lap_error err;

    (void)per_cpu, (void)output;
    return lap_cli_finish(lap_fail(&err, LAP_UNSUPPORTED, LAP_NO_OFFSET,
                                   "this build cannot test a trace unit: it needs libzstd-dev, "
                                   "libarchive-dev, and libipt-dev or libopencsd-dev"),
                          &err);
}

#endif

int lap_doctor_test_hw(const char *mode, const char *output)
{
    if (*mode && strcmp(mode, "thread") != 0 && strcmp(mode, "cpu") != 0)
        return lap_cli_usage("--hw: '%s' is neither thread nor cpu", mode);
    if (output && strcmp(output, "-") == 0)
        return lap_cli_usage("--output: give a file, since the result goes to standard output");
    return test_unit(strcmp(mode, "cpu") == 0, output);
}
