/* Records what its standard input tells it to, and answers each line with the number of ticks. */
#include <lastlap.h>

#include <inttypes.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

enum {
    RARE_EVERY = 5000
};

static uint64_t ticks;

/* The noise does not compress, so tests can tell how much room the ticks take. */
static void *tick(void *count)
{
    for (uint64_t end = ticks + (uintptr_t)count; ticks < end; ticks++) {
        uint64_t mixed = ticks * 0x9e3779b97f4a7c15U;
        uint32_t noise = (uint32_t)((mixed ^ mixed >> 29) * mixed >> 32);

        /* NOLINTNEXTLINE(clang-analyzer-core.*): it stops following calls this deep. */
        LAP_TRACE("tick", LAP_U64("n", ticks), LAP_U32("noise", noise));
        if (ticks % RARE_EVERY == 0)
            LAP_TRACE("rare", LAP_U64("n", ticks / RARE_EVERY));
    }
    return NULL;
}

static void tick_in_thread(uintptr_t count)
{
    pthread_t thread;

    if (pthread_create(&thread, NULL, tick, (void *)count) == 0)
        pthread_join(thread, NULL);
}

static void refer(void)
{
    static char plain[64], secret[64];

    memset(plain, 'p', sizeof plain);
    memset(secret, 's', sizeof secret);
    lap_secret(secret, sizeof secret);
    LAP_TRACE("refs", LAP_REF("bare", plain, sizeof plain),
              LAP_REF_WITH("headed", plain, sizeof plain, LAP_KEEP_HEAD),
              LAP_REF_WITH("secret", secret, sizeof secret, LAP_KEEP_HEAD));
    LAP_PRINTF("said", "%s has %d", "text", 7);
    LAP_TRACE_BURST("burst", LAP_STR("text", "in a burst"), LAP_U8("small", 3));
}

static void tick_for_ever(void)
{
    for (struct timespec now;; usleep(5000)) {
        tick((void *)50);
        clock_gettime(CLOCK_BOOTTIME, &now);
        LAP_TRACE("uptime", LAP_U64("ms", now.tv_sec * 1000 + now.tv_nsec / 1000000));
    }
}

int main(void)
{
    char line[64];

    if (lap_start(NULL) < 0)
        return 1;
    while (fgets(line, sizeof line, stdin)) {
        uintptr_t count = strtoul(line + strcspn(line, " \n"), NULL, 10);

        line[strcspn(line, " \n")] = '\0';
        if (strcmp(line, "tick") == 0)
            tick((void *)count);
        else if (strcmp(line, "thread") == 0)
            tick_in_thread(count);
        else if (strcmp(line, "refer") == 0)
            refer();
        else if (strcmp(line, "snapshot") == 0)
            lap_snapshot("asked");
        else if (strcmp(line, "forever") == 0)
            tick_for_ever();
        else if (strcmp(line, "abort") == 0)
            abort();
        printf("%" PRIu64 " %d\n", ticks, getpid());
        fflush(stdout);
    }
    return 0;
}
