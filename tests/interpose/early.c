/* A library whose constructor runs before those of all that is preloaded. */
#include "scenario.h"

#include <fcntl.h>
#include <locale.h>

int early_library_is_here(void);

static void *kept;

__attribute__((constructor)) static void construct(void)
{
    /* As p11-kit does. This allocates while it holds libc's lock on locales. */
    freelocale(newlocale(LC_CTYPE_MASK, "C.UTF-8", NULL));
    kept = malloc(1234);
    CHECK(open("early.conf", O_RDONLY) < 0);
}

__attribute__((visibility("default"))) int early_library_is_here(void)
{
    return kept && setlocale(LC_ALL, "C");
}
