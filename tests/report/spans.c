/* spans SCENARIO: spans that overlap, change threads, start early, or are calls. */
#include <lastlap.h>

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <time.h>
#include <unistd.h>

static void on_thread(const char *name, void *(*work)(void *))
{
    pthread_t thread;

    if (pthread_create(&thread, NULL, work, (void *)name) != 0 || pthread_join(thread, NULL) != 0)
        exit(2);
}

static void *parse(void *name)
{
    prctl(PR_SET_NAME, name);
    LAP_TRACE("parse", LAP_U64("span_id", 7));
    LAP_TRACE("parse", LAP_U64("span_id", 8));
    return NULL;
}

static void *answer(void *name)
{
    prctl(PR_SET_NAME, name);
    usleep(30000);
    LAP_TRACE("answer", LAP_U32("request", 7));
    LAP_END_ID("request", 7);
    return NULL;
}

static void handoff(void)
{
    LAP_BEGIN_ID("request", 7, LAP_STR("path", "/seven"));
    LAP_BEGIN_ID("request", 8, LAP_STR("path", "/eight"));
    on_thread("parser", parse);
    on_thread("answerer", answer);
}

static void *fail(void *name)
{
    prctl(PR_SET_NAME, name);
    LAP_TRACE("parse", LAP_U64("span_id", 9));
    abort();
}

static void in_flight(void)
{
    LAP_BEGIN_ID("request", 9);
    handoff();
    on_thread("failer", fail);
}

static void *flood_and_end(void *name)
{
    prctl(PR_SET_NAME, name);
    LAP_END_ID("request", 1);
    for (int id = 2; id < 100000; id++)
        LAP_END_ID("request", id);
    return NULL;
}

static void lapped_end(void)
{
    LAP_BEGIN_ID("request", 1);
    on_thread("answerer", flood_and_end);
    abort();
}

static void too_many(void)
{
    for (int id = 0; id < 70000; id++)
        LAP_BEGIN_ID("request", id);
    abort();
}

/* A program of the first release may have a field of this name at one end only. */
static void one_sided(void)
{
    LAP_BEGIN("request", LAP_U64("span_id", 3));
    usleep(30000);
    LAP_END("request");
}

static void released(void)
{
    struct timespec now;

    LAP_BEGIN("cycle");
    LAP_END("cycle");
    clock_gettime(CLOCK_MONOTONIC, &now);
    LAP_BEGIN_AT("cycle", now.tv_sec * 1000000000LL + now.tv_nsec - 2400000000LL, LAP_U32("n", 30));
    LAP_END("cycle");
}

#define ENTER(function, frame) LAP_BEGIN("call." function, LAP_PTR("lastlap_frame", frame))
#define RETURN(function, frame) LAP_END("call." function, LAP_PTR("lastlap_frame", frame))

static void calls(void)
{
    ENTER("main", 0x9000);
    ENTER("jumps", 0x8000);
    ENTER("tail", 0x8000);
    RETURN("tail", 0x8000);

    ENTER("catches", 0x8000);
    ENTER("throws", 0x7000);
    RETURN("catches", 0x8000);

    ENTER("resume", 0x8000);
    ENTER("coroutine", 0x2000);
    ENTER("yield", 0x1000);
    RETURN("resume", 0x8000);
    ENTER("resume", 0x8000);
    RETURN("yield", 0x1000);
    abort();
}

/* Runs late once a line has come, and then laps its ring hundreds of times. */
static void hot(void)
{
    LAP_BEGIN("warm_up");
    printf("%d\n", getpid());
    fflush(stdout);
    getchar();
    {
        LAP_SPAN("request", LAP_U32("id", 1));
        LAP_TRACE("inside");
        usleep(2000);
    }
    for (int i = 0; i < 2000000; i++)
        LAP_TRACE("flood", LAP_I32("i", i));
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*run)(void);
    } scenarios[] = {
        {"handoff", handoff},       {"in_flight", in_flight},
        {"lapped_end", lapped_end}, {"too_many", too_many},
        {"one_sided", one_sided},   {"released", released},
        {"calls", calls},           {"hot", hot},
    };

    if (argc != 2 || lap_start(NULL) < 0)
        return 2;
    for (size_t i = 0; i < sizeof scenarios / sizeof *scenarios; i++)
        if (strcmp(argv[1], scenarios[i].name) == 0)
            scenarios[i].run();
    return 0;
}
