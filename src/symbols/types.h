/* Memory as a value of a C or C++ type, from DWARF. */
#ifndef LAP_SYMBOLS_TYPES_H
#define LAP_SYMBOLS_TYPES_H

#include "base/pool.h"
#include "symbols/symbols.h"

/* Lives as long as the lap_symbols. */
struct lap_c_type;

enum lap_type_search {
    LAP_TYPE_MISSING,
    LAP_TYPE_FOUND,
    LAP_TYPE_AMBIGUOUS, /* Types of that name and size differ in their layout. */
};

/* The name is as source code spells it: "struct conn", "conn_t", "const net::Conn". */
enum lap_type_search lap_binary_find_type(struct lap_binary *binary, const char *name,
                                          uint64_t size, const struct lap_c_type **out);

/* Whether two types have the same members at the same places. */
bool lap_c_type_equal(const struct lap_c_type *a, const struct lap_c_type *b);

enum lap_value_kind {
    LAP_VALUE_UNKNOWN, /* Its bytes were not captured, or DWARF does not describe it. */
    LAP_VALUE_UINT,
    LAP_VALUE_INT,
    LAP_VALUE_BOOL,
    LAP_VALUE_FLOAT,
    LAP_VALUE_POINTER,
    LAP_VALUE_TEXT, /* An array of char up to its NUL, or a C++ string. */
    LAP_VALUE_BYTES,
    LAP_VALUE_STRUCT, /* Or a union. Anonymous members' members count as its own. */
    LAP_VALUE_ARRAY,
};

struct lap_value {
    const char *name; /* Of the member or base class; NULL for an element. */
    enum lap_value_kind kind;
    union {
        uint64_t uint;
        int64_t sint;
        double real;
        const uint8_t *bytes;
        const struct lap_value *first; /* Of a struct or array. */
    };
    size_t size;       /* Of text or bytes; of a float, its width. */
    const char *label; /* The enumerator with this value, or NULL. */
    bool cut;          /* Members or elements are left out. */
    const struct lap_value *next;
};

/* The process's other memory, where strings and vectors keep their contents. Embed it. */
struct lap_value_memory {
    /* Copies what was captured from that address on, and returns how much that is. */
    size_t (*read)(struct lap_value_memory *self, uint64_t address, void *out, size_t size);
};

/*
 * Decodes as much as `size` bytes hold, and at most `limit` elements of an array. The result points
 * into the bytes and the pool. NULL when out of memory.
 */
const struct lap_value *lap_value_decode(const struct lap_c_type *type, const uint8_t *bytes,
                                         size_t size, struct lap_value_memory *memory, size_t limit,
                                         struct lap_pool *pool);

#endif
