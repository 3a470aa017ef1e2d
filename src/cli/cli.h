/* What the commands share: options, messages and the exit status. */
#ifndef LAP_CLI_CLI_H
#define LAP_CLI_CLI_H

#include "base/out.h"
#include "base/vec.h"
#include "symbols/symbols.h"

enum lap_exit {
    LAP_EXIT_DONE = 0,
    LAP_EXIT_FAILED = 1,
    LAP_EXIT_USAGE = 2,
    LAP_EXIT_DAMAGED = 3,
};

enum lap_option_kind {
    LAP_OPTION_FLAG,     /* bool */
    LAP_OPTION_STRING,   /* const char * */
    LAP_OPTION_OPTIONAL, /* const char *: --name gives "", --name=VALUE the value */
    LAP_OPTION_LIST,     /* struct lap_arguments; may be repeated */
    LAP_OPTION_UINT,     /* uint64_t */
    LAP_OPTION_SIZE,     /* uint64_t, bytes */
    LAP_OPTION_DURATION, /* uint64_t, nanoseconds */
};

/* Points into argv. A NULL follows the last item. */
struct lap_arguments {
    const char **items;
    size_t count, capacity;
};

struct lap_option {
    const char *name;
    char letter;
    enum lap_option_kind kind;
    size_t offset;     /* Of its value in the command's settings. */
    const char *value; /* What the help calls the value. */
    const char *help;
};

/*
 * --help, the man page and shell completion are all made from this description. The settings start
 * zeroed, and main() frees their lists.
 */
struct lap_command {
    const char *name; /* One word, or two: "hw flow". */
    const char *operands;
    const char *summary;
    const char *description;          /* Paragraphs, already wrapped. */
    const struct lap_option *options; /* Ends with a zeroed entry. May be NULL. */
    size_t settings_size;
    size_t min_operands, max_operands;
    bool runs_program; /* Options end at the first operand, and signals are left as inherited. */
    int usage_status;  /* In place of LAP_EXIT_USAGE, if not 0. */
    int (*run)(const void *settings, const struct lap_arguments *operands);
};

/* The options of every command that shows symbols. */
struct lap_symbol_settings {
    const char *sysroot, *buildid_dir;
    struct lap_arguments debug_dirs;
};

/* clang-format off */
/* NOLINTBEGIN(bugprone-macro-parentheses): a member's name cannot be in parentheses. */
#define LAP_SYMBOL_OPTIONS(type, member)                                                           \
    {"debug-dir", 0, LAP_OPTION_LIST, offsetof(type, member.debug_dirs), "DIR",                    \
     "look for binaries and debug files here too"},                                                \
    {"sysroot", 0, LAP_OPTION_STRING, offsetof(type, member.sysroot), "DIR",                       \
     "the traced machine's files are under DIR"},                                                  \
    {"buildid-dir", 0, LAP_OPTION_STRING, offsetof(type, member.buildid_dir), "DIR",               \
     "a perf build-id cache (for perf.data the default is ~/.debug)"}
/* NOLINTEND(bugprone-macro-parentheses) */
/* clang-format on */

struct lap_symbol_paths lap_cli_symbol_paths(const struct lap_symbol_settings *settings);

/* Prints problems to standard error, and remembers damage for lap_cli_finish(). */
extern struct lap_problems lap_cli_problems;

/* One line on standard error, safe for a terminal whatever the arguments hold. */
void lap_cli_say(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* These print and return the exit status. */
int lap_cli_fail(const struct lap_error *err);
int lap_cli_usage(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* Standard output, with colour on a terminal unless NO_COLOR is set. */
struct lap_out *lap_cli_output(void);

/*
 * Flushes standard output and chooses the exit status from a lap_status, the state of the output
 * and the damage seen. A closed pipe is a clean stop.
 */
int lap_cli_finish(int status, const struct lap_error *err);

/* For main(). */
void lap_cli_begin(const struct lap_command *command);
int lap_cli_run(const struct lap_command *command, char **argv);
void lap_cli_help(struct lap_out *out, const struct lap_command *command);

/* Ends with NULL. */
extern const struct lap_command *const lap_commands[];

#endif
