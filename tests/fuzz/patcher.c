/* Takes the input as a binary, and plans every kind of hook on its first functions. */
#include "probe/patch/patcher.h"

#include "fuzz/input_file.h"

enum {
    MOST_FUNCTIONS = 16,
    MOST_INSTRUCTIONS = 48,
};

static void hook(struct lap_patcher *patcher, const struct lap_patch_function *function)
{
    struct lap_hook_request request = {.address = function->address, .name = "", .handler = ""};

    for (request.place = LAP_HOOK_ENTRY; request.place <= LAP_HOOK_DATA; request.place++)
        lap_patcher_add(patcher, &request, 1, function->address & 16, NULL);
    request.place = LAP_HOOK_INSTRUCTION;
    for (int i = 0; i < MOST_INSTRUCTIONS; i++, request.address += 3)
        lap_patcher_add(patcher, &request, 1, i & 1, NULL);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    LAP_AUTO(lap_symbols_close) struct lap_symbols *symbols = NULL;
    LAP_AUTO(lap_patcher_close) struct lap_patcher *patcher = NULL;
    const struct lap_patch_function *functions;
    struct lap_plan_bytes plan = {0};

    if (lap_symbols_open(NULL, &symbols, NULL) < 0)
        return 0;

    struct lap_binary *binary = lap_symbols_find(symbols, input_file(data, size), NULL, 0);
    if (!binary || lap_patcher_open(binary, &patcher, NULL) < 0)
        return 0;

    size_t count = lap_patcher_functions(patcher, &functions);
    for (size_t i = 0; i < count && i < MOST_FUNCTIONS; i++)
        hook(patcher, &functions[i]);
    lap_patcher_finish(patcher, &plan, NULL);
    free(plan.data);
    return 0;
}
