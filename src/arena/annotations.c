#include "arena/annotations.h"

#include <errno.h>

int lap_annotation_make(struct lap_text key, const char *value, struct lap_annotation *out)
{
    size_t length = strnlen(value, sizeof out->value);

    if (!key.size)
        return -EINVAL;
    if (key.size >= sizeof out->key || length == sizeof out->value)
        return -E2BIG;
    memset(out, 0, sizeof *out);
    memcpy(out->key, key.start, key.size);
    memcpy(out->value, value, length);
    out->check = lap_annotation_check(out);
    return 0;
}

static bool is_escape(struct lap_text text, size_t at)
{
    return text.start[at] == '\\' && at + 1 < text.size && text.start[at + 1] == ';';
}

static struct lap_text take_entry(struct lap_text *list)
{
    size_t end = 0;

    while (end < list->size && list->start[end] != ';' && list->start[end] != '\n')
        end += 1 + is_escape(*list, end);

    struct lap_text entry = {list->start, end};
    end += end < list->size;
    *list = (struct lap_text){list->start + end, list->size - end};
    return lap_text_trim(entry);
}

bool lap_annotation_parse(struct lap_text *list, struct lap_text *entry, struct lap_annotation *out,
                          const char **fault)
{
    char value[sizeof out->value + 1] = "";

    for (entry->size = 0; !entry->size; *entry = take_entry(list))
        if (!list->size)
            return false;

    struct lap_text rest = *entry, key = lap_text_split(&rest, "=");
    rest = lap_text_trim(rest);
    for (size_t from = 0, to = 0; from < rest.size && to < sizeof out->value; from++)
        if (!is_escape(rest, from))
            value[to++] = rest.start[from];

    int status =
        memchr(entry->start, '=', entry->size) ? lap_annotation_make(key, value, out) : -EINVAL;
    *fault = status == -EINVAL ? "it is not KEY=VALUE"
             : status          ? "a key may have 63 bytes, and a value 255"
                               : NULL;
    return true;
}

static bool is_whole(const struct lap_annotation *slot)
{
    return slot->order && slot->order != LAP_ANNOTATION_BUSY &&
           slot->check == lap_annotation_check(slot) && !slot->key[sizeof slot->key - 1] &&
           !slot->value[sizeof slot->value - 1];
}

bool lap_annotation_is_current(const struct lap_annotation *slots, size_t index)
{
    const struct lap_annotation *slot = &slots[index];
    bool current = is_whole(slot);

    for (size_t i = 0; i < LAP_ANNOTATION_SLOTS && current; i++)
        current = slots[i].order <= slot->order ||
                  strncmp(slots[i].key, slot->key, sizeof slot->key) != 0 || !is_whole(&slots[i]);
    return current;
}
