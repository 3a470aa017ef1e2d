#include "base/vec.h"

#include "base/macros.h"

void *lap_vec_grow(void *items, size_t *capacity, size_t wanted, size_t item_size)
{
    size_t doubled = LAP_MAX(*capacity * 2, 8);
    size_t count = LAP_MAX(doubled, wanted);
    void *grown = reallocarray(items, count, item_size);

    if (!grown)
        return items;
    *capacity = count;
    return grown;
}
