/* The arrays that wait for their block, and the pieces that their items are made of. */
#include "views/html/writer.h"

void lap_html_put_numbers(struct lap_json *json, const int64_t *numbers, size_t count)
{
    for (size_t i = 0; i < count; i++)
        lap_json_int(json, NULL, numbers[i]);
}

void lap_html_put_text(struct lap_html_writer *writer, struct lap_json *json, const char *key)
{
    lap_out_json(lap_json_key(json, key), writer->text.data, writer->text.used);
    writer->text.used = 0;
}

void lap_html_put_name(struct lap_html_writer *writer, struct lap_json *json, const char *key,
                       const char *name)
{
    if (lap_json_known(json, key, name)) {
        lap_out_text_string(&writer->text, name);
        lap_html_put_text(writer, json, key);
    }
}

size_t lap_html_place(struct lap_html_writer *writer, struct lap_map *map, uint64_t key,
                      bool *is_new)
{
    uintptr_t found = (uintptr_t)lap_map_get(map, key);

    *is_new = !found;
    if (!found) {
        found = map->count + 1;
        writer->out_of_memory |= !lap_map_put(map, key, (void *)found);
    }
    return found - 1;
}

void lap_html_put_tables(struct lap_html_writer *writer, struct lap_json *json,
                         enum lap_html_table_name first, enum lap_html_table_name last)
{
    static const char *const names[LAP_HTML_TABLE_COUNT] = {
        "spans",   "states", "steps",  "losses", "spans",         "states", "chunks",
        "classes", "fields", "actors", "causes", "conversations", "memory",
    };

    for (size_t i = first; i <= last; i++) {
        struct lap_html_table *table = &writer->tables[i];

        lap_json_open(json, names[i], '[');
        lap_out_bytes(json->out, table->items.data, table->items.used);
        lap_json_close(json, ']');
        writer->out_of_memory |= table->items.error != 0;
        table->items.used = 0;
        table->json.needs_comma = false;
        table->event = table->time = 0;
    }
}
