/* Numbers as people read them. */
#ifndef LAP_BASE_WORDS_H
#define LAP_BASE_WORDS_H

#include <stdint.h>

/* Returned by value, so that a call can stand among printf's arguments. */
struct lap_word {
    char text[32];
};

struct lap_word lap_signal_name(int signal);
struct lap_word lap_duration(uint64_t ns); /* To three figures: "1.25 ms". */

static inline const char *lap_plural(uint64_t count)
{
    return count == 1 ? "" : "s";
}

#endif
