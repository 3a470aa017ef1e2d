/* lastlap_workload COUNT: the workload, recorded by lastlap and then dumped. */
#include <lastlap.h>

#include "workload.h"

#include <stdlib.h>

static void trace_packet(uint64_t sequence, uint32_t size, const void *buffer)
{
    LAP_TRACE("net.packet", LAP_U64("sequence", sequence), LAP_U32("size", size),
              LAP_PTR("buffer", buffer));
}

static void trace_peer(uint32_t port, const char *name)
{
    LAP_TRACE("net.peer", LAP_U32("port", port), LAP_STR("name", name));
}

int main(int argc, char **argv)
{
    return argc != 2 || lap_start(NULL) < 0 || run_workload_twice(strtoull(argv[1], NULL, 10)) ||
           lap_snapshot("workload") < 0;
}
