/* Annotates as the scenario in its argument says, and then ends with a dump or by SIGKILL. */
#include <lastlap.h>

#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

static int limits(void)
{
    char text[300] = "";
    int failures = lap_annotate("", "x") != -EINVAL || lap_annotate(NULL, "x") != -EINVAL;

    memset(text, 'x', 256);
    failures += lap_annotate("long", text) != -E2BIG || lap_annotate(text + 192, "x") != -E2BIG;
    failures += lap_annotate(text + 193, text + 1) != 0;
    for (int i = 0; i < 100; i++) {
        snprintf(text, sizeof text, "key%d", i);
        failures += lap_annotate(text, "x") != (i < 62 ? 0 : -ENOSPC);
    }
    return failures || lap_annotate("key0", "changed") || lap_snapshot(NULL);
}

static void *count(void *key)
{
    char value[16];

    for (int i = 0; i <= 300; i++) {
        snprintf(value, sizeof value, "%d", i);
        lap_annotate("shared", value);
        lap_annotate(key, value);
    }
    return NULL;
}

static int threads(void)
{
    static char keys[][2] = {"a", "b", "c"};
    pthread_t all[3];

    for (int i = 0; i < 3; i++)
        pthread_create(&all[i], NULL, count, keys[i]);
    for (int i = 0; i < 3; i++)
        pthread_join(all[i], NULL);
    return lap_snapshot(NULL);
}

static int child(void)
{
    int gate[2], status = 1;

    if (pipe(gate) < 0)
        return 1;
    if (fork() == 0)
        _exit(read(gate[0], &status, 1) != 1 || lap_annotate("role", "child") ||
              lap_snapshot(NULL));
    lap_annotate("version", "after the fork");
    return write(gate[1], "", 1) != 1 || wait(&status) < 0 || status;
}

int main(int argc, char **argv)
{
    if (argc != 2 || lap_annotate("version", "early") || lap_start(NULL))
        return 2;
    if (strcmp(argv[1], "limits") == 0)
        return limits();
    if (strcmp(argv[1], "threads") == 0)
        return threads();
    if (strcmp(argv[1], "child") == 0)
        return child();
    lap_annotate("phase", "one");
    lap_annotate("phase", "two \033[2J");
    lap_annotate("gone", "soon");
    lap_annotate("gone", NULL);
    return raise(strcmp(argv[1], "killed") == 0 ? SIGKILL : SIGSEGV);
}
