#include "base/words.h"

#include "base/macros.h"

#include <stdio.h>
#include <string.h>

struct lap_word lap_signal_name(int signal)
{
    const char *name = sigabbrev_np(signal);
    struct lap_word word;

    if (name)
        snprintf(word.text, sizeof word.text, "SIG%s", name);
    else
        snprintf(word.text, sizeof word.text, "signal %d", signal);
    return word;
}

struct lap_word lap_duration(uint64_t ns)
{
    static const struct {
        const char *name;
        double ns, until;
    } units[] = {{"ns", 1, 999.5},   {"us", 1e3, 999.5}, {"ms", 1e6, 999.5}, {"s", 1e9, 600},
                 {"min", 6e10, 600}, {"h", 3.6e12, 96},  {"days", 8.64e13}};
    struct lap_word word;
    size_t unit = 0;

    while (unit + 1 < LAP_COUNT(units) && (double)ns / units[unit].ns >= units[unit].until)
        unit++;

    double value = (double)ns / units[unit].ns;
    snprintf(word.text, sizeof word.text, value < 999 ? "%.3g %s" : "%.0f %s", value,
             units[unit].name);
    return word;
}
