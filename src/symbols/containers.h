/* The strings and sequences of C++'s standard library, libstdc++ or libc++. Private to this folder.
 */
#ifndef LAP_SYMBOLS_CONTAINERS_H
#define LAP_SYMBOLS_CONTAINERS_H

#include "base/cursor.h"

#include <elfutils/libdw.h>

/* What a string, string_view, vector or span holds. */
struct lap_contents {
    bool is_text;
    Dwarf_Die element; /* Unless it is text. */
    uint64_t element_size, address, count;
    const uint8_t *bytes; /* If they are known to lie within the object; else NULL. */
};

/* False for any other type, and for an object that is not whole or makes no sense. */
bool lap_container_contents(Dwarf_Die *type, struct lap_cursor object, struct lap_contents *out);

/* Shortens a name in DWARF to what source code calls the type: "vector<std::string>". */
void lap_container_simplify_name(char *name);

#endif
