/*
 * Shows what the symbols library answers, for comparing with other tools.
 *
 *     probe locate FILE     for each hexadecimal address on standard input, its locations
 *     probe core FILE       a core's facts, then for each address how many bytes it has there
 */
#include "symbols/core.h"
#include "symbols/symbols.h"

#include <inttypes.h>
#include <stdio.h>

static bool next_address(uint64_t *address)
{
    char line[32];

    if (!fgets(line, sizeof line, stdin))
        return false;
    *address = strtoull(line, NULL, 16);
    return true;
}

static int locate(const char *path, struct lap_error *err)
{
    LAP_AUTO(lap_symbols_close) struct lap_symbols *symbols = NULL;
    int status = lap_symbols_open(NULL, &symbols, err);
    struct lap_binary *binary = status == 0 ? lap_symbols_find(symbols, path, NULL, 0) : NULL;

    if (!binary)
        return lap_fail(err, LAP_BAD_DATA, LAP_NO_OFFSET, "not a binary");
    for (uint64_t address; next_address(&address); putchar('\n')) {
        const struct lap_location *at;
        size_t count = lap_binary_locate(binary, address, &at);

        for (size_t i = 0; i < count; i++)
            printf("%s\t%s\t%u\t", at[i].function ? at[i].function : "",
                   at[i].file ? at[i].file : "", at[i].line);
    }
    return 0;
}

static void show_problem(struct lap_problems *self, enum lap_severity severity,
                         const struct lap_error *problem)
{
    (void)self;
    printf("problem %d %s\n", severity, problem->message);
}

static int show_core(const char *path, struct lap_error *err)
{
    LAP_AUTO(lap_core_close) struct lap_core *core = NULL;
    struct lap_problems problems = {show_problem};
    int status = lap_core_open(path, &problems, &core, err);

    if (status < 0)
        return status;

    const struct lap_arch_info *arch = lap_arch_info(core->arch);
    printf("process %d %s %s\n", core->pid, core->program, arch->name);
    printf("signal %d %d %#" PRIx64 "\n", core->signal, core->code, core->address);
    LAP_VEC_FOR (thread, &core->threads)
        for (unsigned i = 0; i < arch->register_count; i++)
            printf("register %d %s 0x%" PRIx64 "\n", thread->tid, arch->registers[i].name,
                   thread->registers[i]);
    LAP_VEC_FOR (mapping, &core->mappings)
        printf("mapping %s\n", mapping->path);
    for (uint64_t address; next_address(&address);) {
        char text[8];
        size_t size = lap_core_read(core, address, text, sizeof text);

        printf("memory %zu %.*s\n", size, (int)size, text);
    }
    return 0;
}

int main(int argc, char **argv)
{
    struct lap_error err;

    if (argc != 3)
        return 2;
    if ((strcmp(argv[1], "core") == 0 ? show_core : locate)(argv[2], &err) == 0)
        return 0;
    fprintf(stderr, "%s\n", err.message);
    return 1;
}
