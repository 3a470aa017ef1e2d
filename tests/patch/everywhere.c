/*
 * everywhere STRIDE MODULE COMMAND...: runs the command with the hook of vandal.c before one in
 * every STRIDE instructions of that module. With WRAP set, it only wraps the function of that name.
 * everywhere STRIDE FILE: writes such a plan. A STRIDE of 0 gives one without hooks.
 */
#include "base/macros.h"
#include "supervise/environment.h"
#include "supervise/supervisor.h"

#include <stdio.h>
#include <string.h>

static unsigned long stride;
static const char *wanted;

static int add_hooks(struct lap_hook_source *self, const struct lap_patch_module *module,
                     struct lap_patcher *patcher, struct lap_problems *problems,
                     struct lap_error *err)
{
    const char *wrapped = getenv("WRAP");
    const struct lap_patch_function *all;
    size_t count = stride && lap_patch_module_matches(module, wanted)
                       ? lap_patcher_functions(patcher, &all)
                       : 0;
    struct lap_hook_request hook = {LAP_HOOK_INSTRUCTION, .name = "", .handler = "vandal"};

    (void)self, (void)problems;
    for (size_t i = 0; wrapped && i < count; i++)
        if (strcmp(all[i].name, wrapped) == 0)
            return lap_patcher_add(
                patcher, &(struct lap_hook_request){LAP_HOOK_WRAP, all[i].address, "", "censor"}, 1,
                false, err);
    /* Addresses inside instructions are refused, so this need not know where they start. */
    for (size_t i = 0; i < count; i++)
        if (strncmp(all[i].name, "spared_", 7) != 0 && (!i || all[i].address != all[i - 1].address))
            for (hook.address = all[i].address; hook.address < all[i].address + all[i].size;
                 hook.address++)
                if ((hook.address * 0x9e3779b97f4a7c15U >> 40) % stride == 0)
                    lap_patcher_add(patcher, &hook, 1, false, NULL);
    return 0;
}

static void close_source(struct lap_hook_source *self)
{
    (void)self;
}

static struct lap_hook_source source = {add_hooks, .close = close_source};

static void report(struct lap_problems *self, enum lap_severity severity,
                   const struct lap_error *problem)
{
    (void)self, (void)severity;
    fprintf(stderr, "everywhere: %s\n", problem->message);
}

static struct lap_problems problems = {report};

static int write_plan(const char *path, struct lap_error *err)
{
    LAP_AUTO(lap_symbols_close) struct lap_symbols *symbols = NULL;
    struct lap_plan_bytes plan;
    int status = lap_symbols_open(&(struct lap_symbol_paths){0}, &symbols, err);

    wanted = "*";
    if (status == 0)
        status = lap_plan_module(
            &source,
            &(struct lap_patch_module){path, path, true, lap_symbols_find(symbols, path, NULL, 0)},
            &problems, &plan, err);
    if (status == 0) {
        fwrite(plan.data, 1, plan.size, stdout);
        free(plan.data);
    }
    return status;
}

int main(int count, char **arguments)
{
    struct lap_supervision supervision = {.command = (const char *const *)arguments + 3,
                                          .settings.problems = &problems};
    struct lap_error err;
    int wait_status;

    stride = strtoul(arguments[1], NULL, 10);
    wanted = arguments[2];
    if (count == 3 && write_plan(arguments[2], &err) == 0)
        return 0;
    lap_dump_settings_complete(&supervision.settings);
    if (count == 3 || lap_preload_recorder(&err) < 0 ||
        lap_environment_append("LD_PRELOAD", ':', getenv("VANDAL"), &err) < 0 ||
        lap_plan_server_open(&source, NULL, &problems, &supervision.plans, &err) < 0 ||
        lap_supervise(&supervision, &wait_status, &err) != 0) {
        report(&problems, LAP_WARNING, &err);
        return LAP_RUN_FAILED;
    }
    lap_plan_server_close(supervision.plans, true);
    return lap_end_like(wait_status);
}
