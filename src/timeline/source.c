#include "timeline/source.h"

int lap_source_list_add(lap_source_list *list, struct lap_source *source, struct lap_error *err)
{
    if (LAP_VEC_PUSH(list, source))
        return 0;
    lap_source_close(source);
    return lap_fail_memory(err);
}

void lap_source_list_close(lap_source_list *list)
{
    /* Newest first, since a later source may borrow from an earlier one. */
    while (list->count)
        lap_source_close(list->items[--list->count]);
    LAP_VEC_FREE(list);
}
