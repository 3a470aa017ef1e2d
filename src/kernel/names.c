#include "kernel/names.h"

#include "base/search.h"

/* An address this far past the last symbol is in something that the table does not list. */
#define MAX_SYMBOL_SIZE (1 << 20)

static bool read_name(enum lap_names_kind kind, struct lap_text line, struct lap_name *out)
{
    struct lap_text number = lap_text_split(&line, " ");
    char hex[24] = "0x";

    if (kind == LAP_NAMES_SYMBOLS) {
        struct lap_text type = lap_text_split(&line, " ");

        if (number.size > 16 || lap_text_is_keyword(type, "a"))
            return false;
        memcpy(hex + 2, number.start, number.size);
        number = lap_text_of(hex);
        line = lap_text_split(&line, "\t ");
    } else if (kind == LAP_NAMES_CONSTANTS) {
        if (line.size < 4 || line.start[2] != '"')
            return false;
        line = (struct lap_text){line.start + 3, line.size - 4};
    }
    out->text = (struct lap_text){line.start, strnlen(line.start, line.size)};

    /* kptr_restrict turns every address into zero. */
    return lap_parse_uint(number, &out->number) && out->number;
}

/* Of several names for one number, the first in the text comes last, where the search ends. */
static int compare_names(const void *left, const void *right)
{
    const struct lap_name *a = left, *b = right;

    if (a->number != b->number)
        return a->number < b->number ? -1 : 1;
    return (a->text.start < b->text.start) - (a->text.start > b->text.start);
}

static void make_index(struct lap_names *names)
{
    while (names->unread.size) {
        struct lap_name name;

        if (read_name(names->kind, lap_text_split(&names->unread, "\n"), &name) &&
            !LAP_VEC_PUSH(&names->names, name))
            names->names.count = names->unread.size = 0; /* Part of a table would mislead. */
    }
    LAP_VEC_SORT(&names->names, compare_names);
}

struct lap_text lap_names_find(struct lap_names *names, uint64_t number)
{
    if (names->unread.size)
        make_index(names);

    size_t low = LAP_PARTITION(i, names->names.count, names->names.items[i].number <= number);

    uint64_t reach = names->kind == LAP_NAMES_SYMBOLS ? MAX_SYMBOL_SIZE : 0;
    if (!low || number - names->names.items[low - 1].number > reach)
        return (struct lap_text){0};
    return names->names.items[low - 1].text;
}

void lap_names_free(struct lap_names *names)
{
    LAP_VEC_FREE(&names->names);
}
