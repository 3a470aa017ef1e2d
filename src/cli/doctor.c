#include "arena/clock.h"
#include "arena/folders.h"
#include "base/file.h"
#include "build_features.h"
#include "capture/capture.h"
#include "cli/doctor_hw.h"
#include "cli/processes.h"
#include "os/files.h"
#include "supervise/environment.h"
#include "supervise/recover.h"
#include "supervise/test_child.h"

#include <errno.h>
#include <fcntl.h>
#include <lastlap/read.h>
#include <linux/magic.h>
#include <signal.h>
#include <stdio.h>
#include <sys/vfs.h>

enum verdict {
    WORKS,
    LIMITED, /* lastlap is of use without it. */
    BROKEN,
};

struct settings {
    const char *hw, *output;
};

struct doctor {
    char folder[LAP_MAX_PATH]; /* For the test dumps. */
    struct lap_dump_settings settings;
    bool broken;
};

/* What a test dump turned out to hold. */
struct findings {
    bool event, reference, stack, all_registers;
};

__attribute__((format(printf, 4, 5))) static void say(struct doctor *doctor, enum verdict verdict,
                                                      const char *subject, const char *format, ...)
{
    static const char *const words[] = {"ok", "no", "FAIL"};
    struct lap_out *out = lap_cli_output();
    char text[2 * LAP_MAX_PATH];
    va_list args;

    va_start(args, format);
    vsnprintf(text, sizeof text, format, args);
    va_end(args);
    lap_out_format(out, "%-5s %-15s ", words[verdict], subject);
    lap_out_text_string(out, text);
    lap_out_char(out, '\n');
    lap_out_flush(out);
    doctor->broken |= verdict == BROKEN;
}

static void advise(const char *remedy)
{
    lap_out_format(lap_cli_output(), "%21s mend: %s\n", "", remedy);
    lap_out_flush(lap_cli_output());
}

static unsigned long free_mib(const struct statfs *space)
{
    return (unsigned long)(space->f_bavail * (uint64_t)space->f_bsize >> 20);
}

static bool make_test_folder(struct doctor *doctor, const char *parent)
{
    LAP_FORMAT(doctor->folder, "%s/.lastlap-doctor-XXXXXX", parent);
    return mkdtemp(doctor->folder) != NULL;
}

/* If the real folder is of no use, the other checks go on in /tmp. */
static bool check_dump_folder(struct doctor *doctor)
{
    struct lap_dump_settings given = {.problems = &lap_cli_problems};
    char fallback[LAP_MAX_PATH];
    struct statfs space;

    lap_dump_settings_complete(&given);
    lap_default_dump_dir(fallback);

    const char *path = given.folder ? given.folder : fallback;
    LAP_AUTO_CLOSE int folder = lap_folder_open(path);
    if (folder < 0 || fstatfs(folder, &space) < 0 || !make_test_folder(doctor, path)) {
        say(doctor, BROKEN, "dump folder", "%s: %s", path,
            lap_folder_error(folder < 0 ? -folder : errno));
        advise("set LASTLAP_DIR to a folder that you own and can write to");
        return make_test_folder(doctor, "/tmp");
    }
    say(doctor, WORKS, "dump folder", "%s, %lu MiB free", path, free_mib(&space));
    if (free_mib(&space) < (given.quota ? given.quota : LAP_DEFAULT_QUOTA) >> 20)
        advise("that is less than the quota: make room, or lower LASTLAP_QUOTA");
    return true;
}

static struct findings read_dump(const char *path)
{
    struct findings found = {0};
    struct lap_reader *reader = NULL;
    const struct lap_event *event;
    uint64_t known;

    if (lap_reader_open(path, &reader, NULL) < 0)
        return found;
    while (lap_reader_next(reader, &event, NULL) > 0) {
        const struct lap_reference *sample =
            lap_field_reference(lap_event_field(event, LAP_TEST_CHILD_FIELD));

        found.event |= strcmp(lap_event_name(event), LAP_TEST_CHILD_EVENT) == 0;
        found.reference |= sample && sample->state == LAP_STATE_INTACT;
        found.stack |= strcmp(lap_event_name(event), "lastlap.stack") == 0;
        found.all_registers |= lap_field_uint(lap_event_field(event, "known"), &known) &&
                               known == lap_arch_all_registers(LAP_NATIVE);
    }
    lap_reader_close(reader);
    return found;
}

static struct findings snapshot(struct doctor *doctor, struct lap_live *live, bool hold)
{
    struct lap_dump_cause cause = {"snapshot", "doctor", -1};
    struct lap_dump_result result;

    if (lap_live_dump(live, &cause, 1, hold, &doctor->settings, &result, NULL) < 0)
        return (struct findings){0};
    return read_dump(result.path);
}

static void check_arena(struct doctor *doctor, const struct lap_live *live)
{
    const char *given = getenv("LASTLAP_ARENA_DIR");
    char fallback[LAP_MAX_PATH];
    struct statfs space;

    lap_default_arena_dir(geteuid(), fallback);

    const char *path = given && *given ? given : fallback;
    if (live && live->file && fstatfs(live->file->fd, &space) == 0) {
        bool in_memory = space.f_type == TMPFS_MAGIC || space.f_type == RAMFS_MAGIC;

        say(doctor, in_memory ? WORKS : LIMITED, "arena folder", "%s, %lu MiB free%s", path,
            free_mib(&space),
            in_memory ? "" : ", but not in memory: writing back to disk can stall a tracepoint");
        if (in_memory)
            return;
    } else {
        LAP_AUTO_CLOSE int folder = lap_folder_open(path);

        say(doctor, BROKEN, "arena folder", "%s: %s; a kill will lose the history", path,
            folder < 0 ? lap_folder_error(-folder) : "it is full or read-only");
    }
    advise("set LASTLAP_ARENA_DIR to a folder of your own on a tmpfs that has room");
}

static void check_clock(struct doctor *doctor, const struct lap_identity *identity)
{
    if (identity->ns_per_tick != LAP_COUNTER_IS_CLOCK) {
        say(doctor, WORKS, "clock", "the CPU's counter, at %.0f MHz",
            1e3 * 0x1p32 / (double)identity->ns_per_tick);
        return;
    }
    say(doctor, LIMITED, "clock",
        "the CPU's counter is not used, so each event reads CLOCK_MONOTONIC");
    advise("unset LASTLAP_CLOCK, and have the kernel use the counter as its clock source");
}

static void check_access(struct doctor *doctor, struct lap_live *live)
{
    const char *remedy =
        "use root or CAP_SYS_PTRACE, or set the sysctl kernel.yama.ptrace_scope to 0";
    struct findings plain = snapshot(doctor, live, false);
    char scope[8] = "";

    /* With Yama's level 1 we may read our own child, and no other process. */
    lap_read_text(AT_FDCWD, "/proc/sys/kernel/yama/ptrace_scope", scope, sizeof scope);
    if (!plain.event) {
        say(doctor, BROKEN, "snapshot", "a running process could not be dumped");
    } else if (plain.reference && (geteuid() == 0 || scope[0] != '1')) {
        say(doctor, WORKS, "snapshot", "dumps a running process, with its references");
    } else {
        say(doctor, LIMITED, "snapshot", "has the events, but may not read references");
        advise(remedy);
    }
    if (snapshot(doctor, live, true).all_registers) {
        say(doctor, WORKS, "run --hang", "gets the stack of any thread");
    } else {
        say(doctor, LIMITED, "run --hang", "ptrace is denied, so a thread that spins has no stack");
        advise("allow ptrace in the seccomp filter, and keep kernel.yama.ptrace_scope under 2");
    }
}

static void check_crash(struct doctor *doctor, struct lap_test_child *child)
{
    LAP_AUTO_FREE char *folder = lap_path_join(doctor->folder, "crash");
    int signal_number = lap_test_child_end(child, 0);
    struct findings found = folder ? read_dump(folder) : (struct findings){0};

    if (signal_number == SIGSEGV && found.event && found.reference && found.stack) {
        say(doctor, WORKS, "crash dump",
            "a test child crashed, and left its event, reference and stack");
        return;
    }
    say(doctor, BROKEN, "crash dump", "a test child %s",
        signal_number != SIGSEGV ? "did not die of its fault"
        : found.event            ? "left a dump without memory"
                                 : "left no dump");
    advise("look at the LASTLAP_* variables, the limits (ulimit -a) and any seccomp filter");
}

static void check_recovery(struct doctor *doctor, struct lap_test_child *child)
{
    LAP_AUTO(lap_live_close) struct lap_live *live = NULL;
    struct lap_dump_result result;

    lap_live_open(child->pid, &live, NULL);
    lap_test_child_end(child, SIGKILL);

    bool claimed = live && live->file && lap_arena_file_claim(live->file);
    if (claimed && lap_recover_arena(live->file, SIGKILL, &doctor->settings, &result, NULL) == 0 &&
        read_dump(result.path).event)
        say(doctor, WORKS, "recover", "a test child was killed, and its event was recovered");
    else
        say(doctor, BROKEN, "recover", "the event of a test child that was killed is lost");
    if (claimed)
        lap_arena_file_remove(live->file, NULL);
}

static bool admit(struct doctor *doctor, struct lap_test_child *child)
{
    LAP_AUTO_FREE char *folder = lap_path_join(doctor->folder, "crash");
    struct lap_error err;

    if ((folder ? lap_test_child_start(child, folder, &err) : lap_fail_memory(&err)) == 0)
        return true;
    say(doctor, BROKEN, "recorder", "%s", err.message);
    advise("install lastlap as a whole, with 'make install'");
    return false;
}

static void check_recorder(struct doctor *doctor)
{
    LAP_AUTO(lap_live_close) struct lap_live *live = NULL;
    struct lap_test_child child;

    if (!admit(doctor, &child))
        return;
    lap_live_open(child.pid, &live, NULL);
    check_arena(doctor, live);
    if (live) {
        check_clock(doctor, &live->identity);
        check_access(doctor, live);
    }
    check_crash(doctor, &child);
    if (live && live->file)
        lap_arena_file_remove(live->file, NULL);
    if (admit(doctor, &child))
        check_recovery(doctor, &child);
}

struct caveat {
    struct lap_problems problems;
    struct lap_error warning;
};

static void keep_caveat(struct lap_problems *self, enum lap_severity severity,
                        const struct lap_error *problem)
{
    (void)severity;
    LAP_CONTAINER(self, struct caveat, problems)->warning = *problem;
}

/* Their errors say how to mend them. */
static void check_options(struct doctor *doctor)
{
    struct lap_capture *kernel = NULL, *hw = NULL;
    struct caveat caveat = {{keep_caveat}};
    struct lap_error err;

    lap_kernel_capture_open(&(struct lap_kernel_capture_options){0}, &caveat.problems, &kernel,
                            &caveat.warning);

    const char *limit = caveat.warning.message;
    say(doctor, *limit ? LIMITED : WORKS, "run --kernel", "%s",
        *limit ? limit : "records kernel events");
    if (kernel)
        kernel->close(kernel);
    lap_hw_capture_open(&(struct lap_hw_capture_options){0}, NULL, &hw, &err);
    say(doctor, hw ? WORKS : LIMITED, "run --hw", "%s",
        hw ? "records hardware trace" : err.message);
    if (hw)
        hw->close(hw);

    bool dpdk = lap_preload_dpdk(&err) == 0;
    say(doctor, dpdk ? WORKS : LIMITED, "run --dpdk", "%s",
        dpdk ? "the adapter is installed" : err.message);
}

static void check_build(struct doctor *doctor)
{
    static const struct {
        bool built;
        const char *name, *job, *packages;
    } features[] = {
        {LAP_HAVE_PACK, "packs", "makes and reads .tar.zst", "libarchive-dev and libzstd-dev"},
        {LAP_HAVE_KERNEL, "trace.dat", "reads compressed ones", "libzstd-dev and zlib1g-dev"},
        {LAP_HAVE_INTEL_PT, "hw flow", "decodes Intel PT", "libipt-dev and libzydis-dev"},
        {LAP_HAVE_CORESIGHT, "hw flow", "decodes CoreSight", "libopencsd-dev"},
    };

    for (size_t i = 0; i < LAP_COUNT(features); i++) {
        if (features[i].built)
            say(doctor, WORKS, features[i].name, "%s", features[i].job);
        else
            say(doctor, LIMITED, features[i].name, "a build with %s %s", features[i].packages,
                features[i].job);
    }
}

static int run(const void *given, const struct lap_arguments *operands)
{
    const struct settings *settings = given;
    struct doctor doctor = {.settings.folder = doctor.folder};

    (void)operands;
    if (settings->hw)
        return lap_doctor_test_hw(settings->hw, settings->output);
    if (settings->output)
        return lap_cli_usage("--output needs --hw");
    if (check_dump_folder(&doctor)) {
        check_recorder(&doctor);
        lap_folder_remove(doctor.folder);
    }
    check_options(&doctor);
    check_build(&doctor);

    int status = lap_cli_finish(0, NULL);
    return doctor.broken ? LAP_EXIT_FAILED : status;
}

static const struct lap_option options[] = {
    {"hw", 0, LAP_OPTION_OPTIONAL, offsetof(struct settings, hw), "MODE",
     "test the trace unit instead; MODE is as for run --hw"},
    {"output", 'o', LAP_OPTION_STRING, offsetof(struct settings, output), "FILE",
     "with --hw, the file for a bug report (lastlap-hw-test.tar.zst)"},
    {0},
};

const struct lap_command lap_command_doctor = {
    .name = "doctor",
    .operands = "",
    .summary = "find out what works on this machine",
    .description =
        "Snapshots, crashes and kills a test child, reads its dumps back and removes them.\n"
        "Each line says 'ok', 'no' for something that lastlap can do without, or 'FAIL',\n"
        "and how to mend it. The exit status is 1 if anything fails.\n\n"
        "With --hw it traces two test children with Intel PT or CoreSight, compares their flow\n"
        "with what single-stepping gives, and leaves one file to attach to a bug report.",
    .options = options,
    .settings_size = sizeof(struct settings),
    .run = run,
};
