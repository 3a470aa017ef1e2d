#include "hw/step.h"

static const struct {
    const char *name, *reason;
} gaps[LAP_GAP_KINDS] = {
    [LAP_GAP_OVERFLOW] = {"overflow", "overflow: the processor dropped trace"},
    [LAP_GAP_LOST] =
        {"lost",
         "trace is missing: a buffer was full or was overwritten, or the unit did not start"},
    [LAP_GAP_NO_CODE] = {"missing_code", "the code is missing"},
    [LAP_GAP_NO_CALLER] = {"unknown_caller", "a return to a caller that an earlier gap hid"},
    [LAP_GAP_WRONG_CODE] = {"wrong_code", "the trace does not fit the code"},
    [LAP_GAP_BAD_PACKET] = {"bad_packet", "the trace holds a bad packet"},
};

const char *lap_hw_gap_name(enum lap_hw_gap gap)
{
    return gaps[gap].name;
}

const char *lap_hw_gap_reason(enum lap_hw_gap gap)
{
    return gaps[gap].reason;
}

const char *lap_hw_branch_name(enum lap_hw_branch branch)
{
    static const char *const names[] = {
        [LAP_BRANCH_NONE] = "none",     [LAP_BRANCH_CONDITIONAL] = "conditional",
        [LAP_BRANCH_JUMP] = "jump",     [LAP_BRANCH_CALL] = "call",
        [LAP_BRANCH_RETURN] = "return", [LAP_BRANCH_FAR] = "system",
    };

    return names[branch];
}
