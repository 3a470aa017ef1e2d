#include "probe/script/mistake.h"

#include "base/macros.h"

#include <ctype.h>
#include <stdarg.h>
#include <stdio.h>

void lap_mistake_set(struct lap_error *err, struct lap_position position, const char *format, ...)
{
    char message[sizeof err->message];
    va_list args;

    va_start(args, format);
    vsnprintf(message, sizeof message, format, args);
    va_end(args);
    lap_error_set(err, LAP_BAD_ARGUMENT, LAP_NO_OFFSET, "%s:%u:%u: %s", position.origin,
                  position.line, position.column, message);
}

static bool same_letter(char a, char b)
{
    return tolower((unsigned char)a) == tolower((unsigned char)b);
}

/* How many letters must be added, dropped, changed or swapped. Gives up at `limit`. */
static unsigned edit_distance(const char *a, const char *b, unsigned limit)
{
    size_t a_size = strnlen(a, LAP_NEAREST_LENGTH - 1), b_size = strnlen(b, LAP_NEAREST_LENGTH - 1);
    unsigned rows[3][LAP_NEAREST_LENGTH];

    if (LAP_MAX(a_size, b_size) - LAP_MIN(a_size, b_size) >= limit)
        return limit;
    for (size_t k = 0; k <= b_size; k++)
        rows[0][k] = (unsigned)k;
    for (size_t i = 1; i <= a_size; i++) {
        unsigned *row = rows[i % 3], *above = rows[(i + 2) % 3], *twice_above = rows[(i + 1) % 3];
        unsigned least = row[0] = (unsigned)i;

        for (size_t k = 1; k <= b_size; k++) {
            unsigned changed = above[k - 1] + !same_letter(a[i - 1], b[k - 1]);
            unsigned added = LAP_MIN(above[k], row[k - 1]) + 1;

            row[k] = LAP_MIN(changed, added);
            if (i > 1 && k > 1 && same_letter(a[i - 1], b[k - 2]) &&
                same_letter(a[i - 2], b[k - 1]))
                row[k] = LAP_MIN(row[k], twice_above[k - 2] + 1);
            least = LAP_MIN(least, row[k]);
        }
        if (least >= limit)
            return limit;
    }
    return rows[a_size % 3][b_size];
}

void lap_nearest_offer(struct lap_nearest *nearest, const char *name)
{
    struct lap_near_name *names = nearest->names, offered;
    bool full = nearest->count == LAP_NEAREST_NAMES;
    unsigned limit = full ? names[LAP_NEAREST_NAMES - 1].distance : LAP_NEAREST_LENGTH;

    if (!name || (offered.distance = edit_distance(nearest->wanted, name, limit)) >= limit)
        return;
    snprintf(offered.name, sizeof offered.name, "%s", name);
    for (size_t i = 0; i < nearest->count; i++)
        if (strcmp(names[i].name, offered.name) == 0)
            return;

    size_t at = full ? nearest->count - 1 : nearest->count++;
    for (; at && names[at - 1].distance > offered.distance; at--)
        names[at] = names[at - 1];
    names[at] = offered;
}

bool lap_nearest_is_typo(const struct lap_nearest *nearest)
{
    return nearest->count && nearest->names[0].distance <= (strlen(nearest->wanted) > 8 ? 2U : 1U);
}

const char *lap_nearest_hint(struct lap_nearest *nearest)
{
    char *end = nearest->hint;

    *end = '\0';
    for (size_t i = 0; i < nearest->count; i++)
        end = stpcpy(stpcpy(end, i ? ", " : "; nearest: "), nearest->names[i].name);
    return nearest->hint;
}
