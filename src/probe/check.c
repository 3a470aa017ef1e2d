/* Finds a script's mistakes before the command starts. */
#include "probe/source.h"

#include "base/cursor.h"
#include "base/file.h"
#include "base/macros.h"
#include "probe/compile/module.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <spawn.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/wait.h>

struct check {
    struct lap_hook_source *source;
    struct lap_symbols *symbols;
    struct lap_error *err;
};

static const char *loader_of(const struct lap_binary *program)
{
    struct lap_cursor file = lap_cursor_over(program->code->data, program->code->size);
    GElf_Phdr segment;

    for (int i = 0; gelf_getphdr(program->code->elf, i, &segment); i++)
        if (segment.p_type == PT_INTERP && lap_cursor_seek(&file, segment.p_offset))
            return lap_cursor_string(&file);
    return NULL;
}

static bool starts_more_code(struct lap_binary *program)
{
    static const char *const globs[] = {"dl*open", "*exec?*", "posix_spawn*", "system", "popen"};
    struct lap_probe_module module = lap_probe_module_open(program, "", true);
    bool found = false;

    for (size_t i = 0; i < LAP_COUNT(globs); i++)
        found = found || lap_module_imports(&module, globs[i]);
    lap_probe_module_close(&module);
    return found;
}

/* "\tlibz.so.1 => /lib/libz.so.1 (0x7f0000000000)" */
static int try_listed(const struct check *check, char *line)
{
    char *name = line + strspn(line, " \t"), *path = strstr(name, " => "),
         *end = strrchr(name, '(');
    char real[PATH_MAX];

    if (!path || !end || end - 1 <= path + strlen(" => "))
        return 0;
    *path = end[-1] = '\0';
    if (!realpath(path + strlen(" => "), real) || strncmp(name, "liblastlap", 10) == 0)
        return 0;

    struct lap_patch_module module = {real, name, false, lap_probe_binary_at(check->symbols, real)};
    return module.binary ? lap_probe_source_try(check->source, &module, check->err) : 0;
}

/* The program's own loader knows where its libraries are, and lists them without running any. */
static int try_libraries(const struct check *check, const char *loader, const char *program)
{
    const char *arguments[] = {loader, "--list", program, NULL};
    posix_spawn_file_actions_t actions;
    LAP_AUTO_FREE char *line = NULL;
    size_t capacity = 0;
    int ends[2], status = 0;
    pid_t child;

    if (pipe2(ends, O_CLOEXEC) < 0)
        return lap_fail_errno(check->err, program, "cannot list its libraries");
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, ends[1], STDOUT_FILENO);
    posix_spawn_file_actions_adddup2(&actions, ends[1], STDERR_FILENO);

    bool started = !posix_spawn(&child, loader, &actions, NULL, (char *const *)arguments, environ);
    posix_spawn_file_actions_destroy(&actions);
    close(ends[1]);

    FILE *listing = fdopen(ends[0], "r");
    while (listing && getline(&line, &capacity, listing) > 0)
        status = status < 0 ? status : try_listed(check, line);
    if (listing)
        fclose(listing);
    else
        close(ends[0]);
    if (started)
        TEMP_FAILURE_RETRY(waitpid(child, NULL, 0));
    return status;
}

int lap_probe_source_check(struct lap_hook_source *source, const char *command,
                           const struct lap_symbol_paths *paths, struct lap_error *err)
{
    LAP_AUTO(lap_symbols_close) struct lap_symbols *symbols = NULL;
    int status = lap_symbols_open(paths, &symbols, err);
    char path[PATH_MAX];

    if (status < 0 || !lap_program_find(command, path))
        return status;

    /* Of a script nothing is known until it runs its programs. */
    struct lap_patch_module program = {path, basename(command), true,
                                       lap_probe_binary_at(symbols, path)};
    if (!program.binary)
        return 0;

    const char *loader = loader_of(program.binary);
    if (!loader)
        return lap_fail_in(err, path,
                           lap_fail(err, LAP_UNSUPPORTED, LAP_NO_OFFSET,
                                    "it is linked statically, so probes cannot be loaded into it"));
    status = lap_probe_source_try(source, &program, err);
    if (status >= 0 && !lap_probe_source_is_content(source))
        status = try_libraries(&(struct check){source, symbols, err}, loader, path);
    if (status < 0)
        return status;
    return lap_probe_source_judge(
        source, starts_more_code(program.binary) ? LAP_ANY_MORE_MODULES : LAP_NAMED_MODULES, err);
}
