#include "scenario.h"

#include <sys/mman.h>
#include <sys/resource.h>

static struct {
    const char *name;
    void (*run)(const char *argument);
} scenarios[128];
static size_t scenario_count;

void add_scenario(const char *name, void (*run)(const char *argument))
{
    scenarios[scenario_count].name = name;
    scenarios[scenario_count++].run = run;
}

void check_failed(const char *file, int line, const char *condition)
{
    dprintf(STDERR_FILENO, "%s:%d: failed: %s\n", file, line, condition);
    _exit(70);
}

void start(void)
{
    CHECK(lap_start(NULL) == 0);
}

void snapshot(void)
{
    CHECK(lap_snapshot("test") == 0);
}

__attribute__((noinline)) void crash(void)
{
    static int *volatile nowhere = (int *)0x10;

    *nowhere = 1;
    __asm__ volatile("" ::: "memory");
}

bool is(const char *argument, const char *word)
{
    return strcmp(argument, word) == 0;
}

void say(const char *text)
{
    CHECK(write(STDOUT_FILENO, text, strlen(text)) >= 0);
}

void handle(int number, void (*handler)(int, siginfo_t *, void *), int flags, struct sigaction *old)
{
    struct sigaction action = {.sa_sigaction = handler, .sa_flags = SA_SIGINFO | flags};

    CHECK(sigaction(number, &action, old) == 0);
}

pthread_t spawn(void *(*work)(void *), uintptr_t argument)
{
    pthread_t thread;

    CHECK(pthread_create(&thread, NULL, work, (void *)argument) == 0);
    return thread;
}

void *map_pages(size_t count)
{
    void *pages =
        mmap(NULL, count * 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

    CHECK(pages != MAP_FAILED);
    return pages;
}

int main(int argc, char **argv)
{
    setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
    setvbuf(stdout, NULL, _IONBF, 0);
    for (size_t i = 0; argc > 1 && i < scenario_count; i++) {
        if (is(argv[1], scenarios[i].name)) {
            scenarios[i].run(argc > 2 ? argv[2] : "");
            return 0;
        }
    }
    check_failed(__FILE__, __LINE__, "no such scenario");
}
