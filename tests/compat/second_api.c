/*
 * Uses what the second release added to the interface, and gives --record, --probe and --calls
 * something to record. Every later release must build and run it as it is.
 */
#include <lastlap.h>

#include <pthread.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

int serve(int fd, int request);

__attribute__((noinline)) int serve(int fd, int request)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    char *line = (char *)malloc(16);
    ssize_t length = read(fd, line, 4);

    pthread_mutex_lock(&lock);
    LAP_BEGIN_ID("request", request, LAP_TEXT("verb", line, 3));
    pthread_mutex_unlock(&lock);
    free(line);
    return (int)length;
}

int main(void)
{
    static struct lap_config config;
    struct timespec now;
    int ends[2];
    char end;

    config.size = sizeof config;
    config.flags = LAP_NO_SYNC;
    if (lap_annotate("version", "2") || lap_start(&config) || lap_prepare_thread())
        return 1;
    if (pipe(ends) || write(ends[1], "GET\nPUT\n", 8) != 8)
        return 1;
    lap_heartbeat();
    clock_gettime(CLOCK_MONOTONIC, &now);
    LAP_BEGIN_AT("cycle", now.tv_sec * 1000000000 + now.tv_nsec);
    if (serve(ends[0], 7) + serve(ends[0], 8) != 8)
        return 1;
    LAP_END_ID("request", 7, LAP_I32("status", 200));
    LAP_END_ID("request", 8, LAP_I32("status", 404));
    LAP_TRACE_EACH("square", i, 3, LAP_I32("value", i * i));
    LAP_END("cycle");
    lap_idle();
    if (lap_snapshot("whole"))
        return 1;
    return (int)read(STDIN_FILENO, &end, 1);
}
