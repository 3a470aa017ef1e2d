/* hurried ARENA FOLDER READS: dumps an arena, with a deadline that passes after so many reads. */
#include "base/macros.h"
#include "dump/arena.h"
#include "dump/dump.h"

#include <err.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>

struct counted {
    struct lap_memory memory;
    struct lap_file_memory file;
    struct lap_dump_request *request;
    unsigned long reads, limit;
};

static void read_counting(struct lap_memory *self, struct lap_read *reads, size_t count)
{
    struct counted *counted = LAP_CONTAINER(self, struct counted, memory);

    if (++counted->reads > counted->limit)
        counted->request->deadline_ns = 1;
    counted->file.memory.read(&counted->file.memory, reads, count);
}

int main(int count, char **words)
{
    struct lap_dump_cause cause = {.kind = "snapshot"};
    struct lap_dump_request request = {.causes = &cause, .cause_count = 1, .no_sync = true};
    struct lap_dump_result result;
    struct lap_identity identity;

    if (count != 4)
        errx(2, "usage: hurried ARENA FOLDER READS");

    struct counted counted = {{read_counting},
                              lap_file_memory(open(words[1], O_RDONLY | O_CLOEXEC)),
                              &request,
                              0,
                              strtoul(words[3], NULL, 0)};
    if (lap_dump_read_identity(&counted.file.memory, 0, &identity) < 0)
        errx(1, "%s is not an arena", words[1]);
    cause.tid = identity.pid;
    request.arena_file = &counted.memory;
    request.folder = words[2];
    if (lap_dump_write(&request, &result) < 0)
        errx(1, "cannot dump");
    printf("%s %lu\n", result.path, counted.reads);
    return 0;
}
