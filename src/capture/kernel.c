/* Chooses how `run --kernel` records. */
#include "capture/kernel.h"

#include "kernel/proc.h"

int lap_kernel_capture_open(const struct lap_kernel_capture_options *options,
                            struct lap_problems *problems, struct lap_capture **out,
                            struct lap_error *err)
{
    struct lap_error ftrace, perf;
    struct lap_proc proc;
    int status;

    lap_proc_init(&proc);
    if (proc.nested)
        status = lap_fail(&ftrace, LAP_UNSUPPORTED, LAP_NO_OFFSET,
                          "inside a pid namespace, ftrace's ids would not match the program's");
    else
        status = lap_ftrace_capture_open(options, problems, out, &ftrace);
    if (status == 0)
        return 0;
    if (status == LAP_OVER_LIMIT || (status == LAP_BAD_ARGUMENT && options->events))
        return lap_fail(err, status, LAP_NO_OFFSET, "%s", ftrace.message);

    if (lap_switch_capture_open(options, out, &perf) < 0)
        return lap_fail(err, LAP_UNSUPPORTED, LAP_NO_OFFSET, "%s. Nor can perf stand in: %s",
                        ftrace.message, perf.message);
    lap_problem(problems, LAP_WARNING, NULL, LAP_NO_OFFSET,
                "recording only the program's own context switches, which do not say who had the "
                "CPU or who woke a thread%s: %s",
                options->events ? ", and none of --kernel-events" : "", ftrace.message);
    return 0;
}
