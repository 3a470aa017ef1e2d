/* Tracepoints that leave out what --extra will want. */
#include <lastlap.h>

struct zone {
    int numa_node;
    const char *name;
};

int current_node = 7;
static struct zone *volatile in_use; /* Or gcc drops the stores that the program never reads. */

void alloc_page(struct zone *z, int numa_node, unsigned long addr);

__attribute__((noinline)) void alloc_page(struct zone *z, int numa_node, unsigned long addr)
{
    LAP_TRACE("mm.pagefault", LAP_U64("addr", addr));
    z->numa_node = numa_node;
}

int main(void)
{
    struct zone z = {4, "dma"};

    in_use = &z;
    lap_start(NULL);
    for (int i = 0; i < 3; i++) {
        alloc_page(&z, 5 + i, 4096UL * i);
        if (i == 1)
            LAP_NOTE("mm.low", LAP_I32("free", 1));
    }
    for (int i = 0; i < 3000; i++)
        LAP_TRACE("mm.scan", LAP_I32("page", i));
    return lap_snapshot("done") < 0;
}
