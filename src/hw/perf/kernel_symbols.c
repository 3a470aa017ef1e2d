#include "hw/perf/kernel_symbols.h"

#include "base/scope.h"
#include "hw/perf/format.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>

#define READ_SIZE 65536
#define MAX_KALLSYMS (256U << 20)

/* Files of procfs and sysfs have no size, and cannot be mapped. The text ends in a NUL. */
static bool read_whole(struct lap_perf_kernel_symbols *symbols, const char *path)
{
    LAP_AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    __typeof__(symbols->kallsyms) *text = &symbols->kallsyms;
    ssize_t size = fd < 0 ? -1 : 1;

    for (text->count = 0; size > 0 && text->count < MAX_KALLSYMS;) {
        size = LAP_VEC_RESERVE(text, text->count + READ_SIZE + 1)
                   ? read(fd, text->items + text->count, READ_SIZE)
                   : -1;
        text->count += size > 0 ? (size_t)size : 0;
    }
    if (size == 0)
        text->items[text->count] = '\0';
    return size == 0;
}

static bool find_list(struct lap_perf_kernel_symbols *symbols, const struct lap_hw_mapping *kernel,
                      const char *cache)
{
    char hex[2 * LAP_HW_BUILD_ID_MAX + 1] = "", path[PATH_MAX];

    for (size_t i = 0; i < kernel->build_id_size; i++)
        snprintf(hex + 2 * i, 3, "%02x", kernel->build_id[i]);
    snprintf(path, sizeof path, "%s/" LAP_PERF_KERNEL_NAME "/%s/kallsyms", cache ? cache : "", hex);
    return (cache && read_whole(symbols, path)) ||
           (read_whole(symbols, "/sys/kernel/notes") &&
            memmem(symbols->kallsyms.items, symbols->kallsyms.count, kernel->build_id,
                   kernel->build_id_size) &&
            read_whole(symbols, "/proc/kallsyms"));
}

/* 0 if it is not listed, or if the kernel hid the addresses. */
static uint64_t address_of(const char *kallsyms, const char *symbol)
{
    char ending[64];

    snprintf(ending, sizeof ending, " %s\n", symbol);

    const char *line = strstr(kallsyms, ending);
    while (line && line > kallsyms && line[-1] != '\n')
        line--;
    return line ? strtoull(line, NULL, 16) : 0;
}

/* The kernel's mapping is named for a symbol, whose address is its offset. */
void lap_perf_kernel_symbols_load(struct lap_perf_kernel_symbols *symbols,
                                  const struct lap_hw_recording *recording, const char *cache)
{
    LAP_VEC_FOR (mapping, &recording->mappings) {
        if (!mapping->whole_file || !mapping->build_id_size)
            continue;

        uint64_t listed =
            find_list(symbols, mapping, cache)
                ? address_of(symbols->kallsyms.items, mapping->path + strlen(LAP_PERF_KERNEL_NAME))
                : 0;
        if (listed && mapping->offset) {
            symbols->shift = listed - mapping->offset;
            symbols->names = (struct lap_names){LAP_NAMES_SYMBOLS,
                                                {symbols->kallsyms.items, symbols->kallsyms.count}};
        }
        return;
    }
}

void lap_perf_kernel_symbols_free(struct lap_perf_kernel_symbols *symbols)
{
    lap_names_free(&symbols->names);
    LAP_VEC_FREE(&symbols->kallsyms);
}
