#include "probe/live/process.h"

#include "os/procfs.h"
#include "probe/compile/module.h"

#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>

#define DELETED " (deleted)"

int lap_probed_open(pid_t pid, const struct lap_symbol_paths *paths,
                    struct lap_probed_process **out, struct lap_error *err)
{
    LAP_AUTO(lap_probed_close) struct lap_probed_process *process = calloc(1, sizeof *process);

    if (!process)
        return lap_fail_memory(err);
    process->pid = pid;
    process->proc = lap_procfs_open(pid, "", O_RDONLY);
    process->memory = process->proc < 0 ? -1 : openat(process->proc, "mem", O_RDWR | O_CLOEXEC);
    if (process->proc < 0)
        return lap_fail(err, LAP_BAD_ARGUMENT, LAP_NO_OFFSET, "there is no process %d", pid);
    if (process->memory < 0)
        return lap_fail_errno(err, NULL,
                              "cannot open the memory of process %d, which takes the right to "
                              "ptrace it; see kernel.yama.ptrace_scope",
                              pid);

    int status = lap_symbols_open(paths, &process->symbols, err);
    if (status == 0 && (status = lap_probed_read_modules(process, err)) == 0)
        *out = LAP_TAKE(process);
    return status;
}

void lap_probed_close(struct lap_probed_process *process)
{
    if (!process)
        return;
    lap_close_at_exit(&process->proc);
    lap_close_at_exit(&process->memory);
    LAP_VEC_FREE(&process->modules);
    lap_symbols_close(process->symbols);
    lap_scratch_free(&process->scratch);
    lap_pool_free(&process->pool);
    free(process);
}

void lap_probed_read_mappings(struct lap_probed_process *process)
{
    lap_scratch_free(&process->scratch);
    process->scratch = (struct lap_scratch){0};
    process->mappings = (lap_mapping_list){0};
    lap_proc_mappings(process->proc, &process->scratch, &process->mappings);
}

/* The process may be in a container, and an upgrade may have replaced the file. */
static struct lap_binary *find_file(struct lap_probed_process *process,
                                    const struct lap_dump_mapping *mapping, bool is_program)
{
    bool is_deleted = strstr(mapping->path, DELETED);
    char path[PATH_MAX + 64];

    if (is_deleted && is_program)
        snprintf(path, sizeof path, "/proc/%d/exe", process->pid);
    else if (is_deleted)
        snprintf(path, sizeof path, "/proc/%d/map_files/%" PRIx64 "-%" PRIx64, process->pid,
                 mapping->start, mapping->end);
    else
        snprintf(path, sizeof path, "/proc/%d/root%s", process->pid, mapping->path);
    return lap_probe_binary_at(process->symbols, path);
}

/* `first` maps the start of a file, which is a module if one of the next mappings is its code. */
static bool has_code(const struct lap_probed_process *process, const struct lap_dump_mapping *first)
{
    const struct lap_dump_mapping *end = process->mappings.items + process->mappings.count;

    for (const struct lap_dump_mapping *next = first; next < end; next++) {
        if (*next->path && strcmp(next->path, first->path) != 0)
            break;
        if (next->executable && *next->path)
            return true;
        if (next + 1 < end && next[1].start != next->end && !next[1].offset)
            break;
    }
    return false;
}

/* As the program was started, which may have been through a link; NULL if that is not known. */
static const char *program_name(struct lap_probed_process *process)
{
    LAP_AUTO_CLOSE int fd = openat(process->proc, "auxv", O_RDONLY | O_CLOEXEC);
    char path[PATH_MAX] = "";
    Elf64_auxv_t entry;

    while (fd >= 0 && read(fd, &entry, sizeof entry) == sizeof entry)
        if (entry.a_type == AT_EXECFN &&
            pread(process->memory, path, sizeof path - 1, (off_t)entry.a_un.a_val) > 0 &&
            *basename(path))
            return lap_pool_string(&process->pool, basename(path));
    return NULL;
}

static bool add_module(struct lap_probed_process *process, const struct lap_dump_mapping *mapping,
                       bool is_program)
{
    struct lap_binary *binary = find_file(process, mapping, is_program);
    const char *mark = strstr(mapping->path, DELETED);
    const char *path = lap_pool_copy(&process->pool, mapping->path,
                                     mark ? (size_t)(mark - mapping->path) : strlen(mapping->path));
    struct lap_segment segment;

    if (!binary || !lap_binary_segment(binary, 0, &segment))
        return true;

    struct lap_loaded_module module = {{path, path ? basename(path) : NULL, is_program, binary},
                                       mapping->start - (segment.address - segment.offset)};
    const char *name = is_program ? program_name(process) : NULL;
    module.module.name = name ? name : module.module.name;
    return path && LAP_VEC_PUSH(&process->modules, module);
}

int lap_probed_read_modules(struct lap_probed_process *process, struct lap_error *err)
{
    char program[PATH_MAX] = "";

    if (readlinkat(process->proc, "exe", program, sizeof program - 1) < 0)
        return lap_fail_errno(err, NULL, "cannot find the program of process %d", process->pid);
    lap_probed_read_mappings(process);
    process->modules.count = 0;
    for (int pass = 0; pass < 2; pass++) {
        const char *last = "";

        LAP_VEC_FOR (mapping, &process->mappings) {
            bool is_program = strcmp(mapping->path, program) == 0;

            /* A small file's later segments may start at its offset 0 too. */
            if (*mapping->path != '/' || mapping->offset || is_program != !pass ||
                strcmp(mapping->path, last) == 0 || !has_code(process, mapping))
                continue;
            last = mapping->path;
            if (!add_module(process, mapping, is_program))
                return lap_fail_memory(err);
        }
    }
    return 0;
}

const struct lap_dump_mapping *lap_probed_mapping(const struct lap_probed_process *process,
                                                  uint64_t address)
{
    LAP_VEC_FOR (mapping, &process->mappings)
        if (address >= mapping->start && address < mapping->end)
            return mapping;
    return NULL;
}

uint64_t lap_probed_symbol(const struct lap_probed_process *process, const char *module,
                           const char *name)
{
    uint64_t address = 0;

    LAP_VEC_FOR (loaded, &process->modules) {
        if (address || !lap_patch_module_matches(&loaded->module, module))
            continue;

        struct lap_probe_module file = lap_probe_module_open(loaded->module.binary, module, false);
        LAP_VEC_FOR (symbol, lap_module_get_symbols(&file, false))
            if (symbol->is_global && strcmp(symbol->name, name) == 0)
                address = loaded->bias + symbol->address;
        lap_probe_module_close(&file);
    }
    return address;
}

bool lap_probed_read(const struct lap_probed_process *process, uint64_t address, void *into,
                     size_t size)
{
    return pread(process->memory, into, size, (off_t)address) == (ssize_t)size;
}
