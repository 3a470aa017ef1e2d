/*
 * For test_incident.py: `pipeline ROLE [END]`. A sensor sends numbers to a fusion, which passes
 * them to a planner. The last is bad, and fusion dies of it in the way that END says. The others
 * find their pipes closed, say so in an event, and exit with 1. The role `all` forks the three.
 */
#include <lastlap.h>

#include <signal.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    MESSAGES = 5
};

static int *volatile nowhere;
static const char *end;

static bool ends_by(const char *word)
{
    return strstr(end, word);
}

/* Each number is acknowledged, so that every process has started and has had its say. */
static void sensor(int acknowledgements, int out)
{
    for (int i = 0; i <= MESSAGES; i++) {
        int message = i == MESSAGES ? -1 : i;

        LAP_TRACE("sensor.send", LAP_I32("message", message));
        if (write(out, &message, sizeof message) < 0 ||
            read(acknowledgements, &message, sizeof message) <= 0)
            break;
    }
    LAP_TRACE("sensor.gives_up");
    exit(1);
}

__attribute__((noinline)) static void fusion(int in, int out)
{
    static char verdict[] = "not a distance";

    for (int message; read(in, &message, sizeof message) > 0;) {
        LAP_TRACE("fusion.got", LAP_I32("message", message), LAP_REF_STR("verdict", verdict));
        if (message < 0 && ends_by("kill"))
            raise(SIGKILL);
        if (message < 0 && ends_by("exit"))
            exit(3);
        if (message < 0)
            *nowhere = 1;
        if (write(out, &message, sizeof message) < 0)
            break;
    }
    exit(1);
}

static void planner(int in, int acknowledgements)
{
    for (int message; read(in, &message, sizeof message) > 0;) {
        LAP_TRACE("planner.got", LAP_I32("message", message));
        if (write(acknowledgements, &message, sizeof message) < 0)
            break;
    }
    LAP_TRACE("planner.gives_up");
    if (ends_by("cascade"))
        abort();
    exit(1);
}

static const struct {
    const char *name;
    void (*run)(int in, int out);
} roles[] = {{"sensor", sensor}, {"fusion", fusion}, {"planner", planner}};

static void play(size_t role)
{
    prctl(PR_SET_NAME, roles[role].name);
    roles[role].run(STDIN_FILENO, STDOUT_FILENO);
}

int main(int argc, char **argv)
{
    int pipes[3][2];

    end = argc > 2 ? argv[2] : "";
    signal(SIGPIPE, SIG_IGN);
    for (size_t role = 0; role < 3; role++) {
        if (strcmp(argv[1], roles[role].name) == 0)
            play(role);
        if (pipe(pipes[role]) < 0)
            return 2;
    }
    for (size_t role = 0; role < 3; role++) {
        if (fork() != 0)
            continue;
        dup2(pipes[role][0], STDIN_FILENO);
        dup2(pipes[(role + 1) % 3][1], STDOUT_FILENO);
        for (size_t i = 0; i < 3; i++)
            close(pipes[i][0]), close(pipes[i][1]);
        play(role);
    }
    for (size_t i = 0; i < 3; i++)
        close(pipes[i][0]), close(pipes[i][1]);
    while (wait(NULL) > 0)
        continue;
    return 1;
}
