#include "symbols/binary.h"

#include "base/macros.h"

#define HAVE_DECL_BASENAME 1 /* Or libiberty.h declares it a second time. */
#include <libiberty/demangle.h>

struct readable {
    char text[1024]; /* Templates can expand to megabytes that nobody reads. */
    size_t size;
    bool cut;
};

static void append(const char *piece, size_t size, void *context)
{
    struct readable *name = context;
    size_t taken = LAP_MIN(size, sizeof name->text - name->size);

    memcpy(name->text + name->size, piece, taken);
    name->size += taken;
    name->cut |= taken < size;
}

const char *lap_demangle(struct lap_pool *pool, const char *name)
{
    struct readable readable = {.size = 0};

    if (name[0] != '_' || (name[1] != 'Z' && name[1] != 'R'))
        return NULL;
    /* Rust goes first, because its older names are also valid C++ ones that end in a hash. */
    if (!rust_demangle_callback(name, DMGL_NO_OPTS, append, &readable)) {
        readable = (struct readable){.size = 0};
        if (!cplus_demangle_v3_callback(name, DMGL_ANSI, append, &readable))
            return NULL;
    }
    return lap_pool_format(pool, "%.*s%s", (int)readable.size, readable.text,
                           readable.cut ? "…" : "");
}
