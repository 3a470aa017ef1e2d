/* Points in time as people type them, and as `print` shows them. */
#include "views/print/filter.h"

#include "base/parse.h"

#include <time.h>

#define SECOND INT64_C(1000000000)

static bool is_digit(char c)
{
    return c >= '0' && c <= '9';
}

static bool take(const char **at, const char *any_of)
{
    bool found = **at && strchr(any_of, **at);

    *at += found;
    return found;
}

static bool take_number(const char **at, int digits, int most, int *out)
{
    const char *start = *at;

    for (*out = 0; *at - start < digits && is_digit(**at); ++*at)
        *out = *out * 10 + (**at - '0');
    return *at > start && *out <= most;
}

static int64_t take_fraction(const char **at)
{
    int64_t ns = 0;

    if (take(at, ".,"))
        for (int64_t unit = SECOND / 10; is_digit(**at); unit /= 10)
            ns += unit * (*(*at)++ - '0');
    return ns;
}

/* HH:MM[:SS[.FRACTION]][Z|+HH[:MM]], as UTC nanoseconds from the start of that day. */
static bool parse_time_of_day(const char *at, int64_t *ns)
{
    int hour, minute, second = 0;

    if (!take_number(&at, 2, 23, &hour) || !take(&at, ":") || !take_number(&at, 2, 59, &minute) ||
        (take(&at, ":") && !take_number(&at, 2, 60, &second)))
        return false;
    *ns = ((hour * 60 + minute) * 60 + second) * SECOND + take_fraction(&at);
    take(&at, " ");
    if (take(&at, "+-")) {
        int sign = at[-1] == '-' ? -1 : 1;

        minute = 0;
        if (!take_number(&at, 2, 23, &hour) ||
            ((take(&at, ":") || *at) && !take_number(&at, 2, 59, &minute)))
            return false;
        *ns -= sign * (hour * 60 + minute) * 60 * SECOND;
        return !*at;
    }
    return !*at || strcmp(at, "Z") == 0 || strcmp(at, "z") == 0 || strcmp(at, "UTC") == 0;
}

static bool parse_date(const char *at, int64_t *ns)
{
    int year, month, day;
    int64_t within = 0;

    if (!take_number(&at, 4, 2261, &year) || year < 1678 || !take(&at, "-") ||
        !take_number(&at, 2, 12, &month) || !take(&at, "-") || !take_number(&at, 2, 31, &day) ||
        (*at && !(take(&at, "Tt ") && parse_time_of_day(at, &within))))
        return false;

    struct tm parts = {.tm_year = year - 1900, .tm_mon = month - 1, .tm_mday = day};
    *ns = timegm(&parts) * SECOND + within;
    /* timegm() turns a day that does not exist into one that does. */
    return parts.tm_mday == day && parts.tm_mon == month - 1;
}

/*
 * With a unit; else a whole number is nanoseconds, as in JSON, and any other seconds, as in text.
 */
static bool parse_amount(const char *text, int64_t *ns)
{
    struct lap_text rest = lap_text_of(text);
    const char *fraction = strchr(text, '.');
    uint64_t amount = 0;

    if (lap_parse_uint(rest, &amount) || lap_parse_duration(rest, &amount)) {
        *ns = (int64_t)amount;
        return *ns >= 0;
    }
    if (!fraction || !lap_parse_uint(lap_text_split(&rest, "."), &amount) ||
        amount >= INT64_MAX / SECOND)
        return false;
    *ns = (int64_t)amount * SECOND + take_fraction(&fraction);
    return !*fraction;
}

bool lap_parse_moment(const char *text, struct lap_moment *out)
{
    uint64_t amount;

    if (take(&text, "+-")) {
        out->kind = text[-1] == '+' ? LAP_MOMENT_AFTER_FIRST : LAP_MOMENT_BEFORE_LAST;
        return lap_parse_duration(lap_text_of(text), &amount) && (out->ns = (int64_t)amount) >= 0;
    }
    if (parse_date(text, &out->ns))
        out->kind = LAP_MOMENT_WALL;
    else if (parse_time_of_day(text, &out->ns))
        out->kind = LAP_MOMENT_TIME_OF_DAY;
    else if (parse_amount(text, &out->ns))
        out->kind = LAP_MOMENT_TRACE_CLOCK;
    else
        return false;
    return true;
}
