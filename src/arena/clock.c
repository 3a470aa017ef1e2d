#include "arena/clock.h"

#include "arch/arch.h"
#include "os/files.h"
#include "os/line.h"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/utsname.h>

enum {
    CALIBRATION_NS = 100000,
    TRIES = 4,
    UNDISTURBED_NS = 250
};

struct lap_instant lap_instant_now(uint64_t ns_per_tick)
{
    struct lap_instant best = {0};
    uint64_t narrowest = UINT64_MAX;

    if (ns_per_tick == LAP_COUNTER_IS_CLOCK) {
        best.counter = best.clock_ns = lap_clock_ns(CLOCK_MONOTONIC);
        return best;
    }
    /* An interrupt between the readings would bend the time of every event nearby. */
    for (int i = 0; i < TRIES; i++) {
        uint64_t before = lap_counter_();
        uint64_t clock_ns = lap_clock_ns(CLOCK_MONOTONIC);
        uint64_t width = lap_counter_() - before;

        if (width <= narrowest) {
            narrowest = width;
            best = (struct lap_instant){before + width / 2, clock_ns};
        }
        if (ns_per_tick && lap_ticks_to_ns(width, ns_per_tick) < UNDISTURBED_NS)
            break;
    }
    return best;
}

/* The kernel watches the counter, and withdraws it if CPUs disagree or its rate changes. */
static bool counter_is_stable(const char *clocksource)
{
    int mode = PR_TSC_ENABLE;
    char sources[128];

    prctl(PR_GET_TSC, &mode);
    return mode == PR_TSC_ENABLE &&
           (!lap_read_text(AT_FDCWD,
                           "/sys/devices/system/clocksource/clocksource0/available_clocksource",
                           sources, sizeof sources) ||
            strstr(sources, clocksource));
}

uint64_t lap_counter_calibrate(void)
{
    uint64_t hertz = lap_native_counter_hertz();

    if (hertz)
        return (LAP_NS_PER_S << 32) / hertz & ~UINT64_C(1);
    if (!LAP_NATIVE->clocksource || !counter_is_stable(LAP_NATIVE->clocksource))
        return LAP_COUNTER_IS_CLOCK;

    struct lap_instant first = lap_instant_now(0), last;
    do
        last = lap_instant_now(0);
    while (last.clock_ns - first.clock_ns < CALIBRATION_NS);
    if (last.counter <= first.counter)
        return LAP_COUNTER_IS_CLOCK;

    unsigned __int128 elapsed = (unsigned __int128)(last.clock_ns - first.clock_ns) << 32;
    return (uint64_t)(elapsed / (last.counter - first.counter)) & ~UINT64_C(1);
}

void lap_identity_set_machine(struct lap_identity *identity)
{
    struct utsname names;
    uint64_t before = lap_clock_ns(CLOCK_MONOTONIC), wall = lap_clock_ns(CLOCK_REALTIME);

    identity->wall_offset_ns = (int64_t)(wall - (before + lap_clock_ns(CLOCK_MONOTONIC)) / 2);
    identity->arch = LAP_NATIVE_ARCH;
    lap_read_text(AT_FDCWD, "/proc/sys/kernel/random/boot_id", identity->boot_id,
                  sizeof identity->boot_id);
    LAP_FORMAT(identity->hostname, "%s", uname(&names) == 0 ? names.nodename : "");
}
