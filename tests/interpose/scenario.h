/* The programs here know nothing of lastlap. Each runs the scenario that its argument names. */
#ifndef LAP_TESTS_INTERPOSE_SCENARIO_H
#define LAP_TESTS_INTERPOSE_SCENARIO_H

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define CHECK(condition)                                                                           \
    ((condition) ? (void)0 : (printf("line %d: %s: %m\n", __LINE__, #condition), exit(3)))
#define APART __attribute__((noinline))

/* The compiler must take it that the memory was read and written, and the call was no tail call. */
#define ESCAPE(pointer) __asm__ volatile("" : : "g"(pointer) : "memory")

static inline pthread_t start_thread(void *(*function)(void *), void *argument)
{
    pthread_t thread;

    CHECK(pthread_create(&thread, NULL, function, argument) == 0);
    return thread;
}

#define SCENARIO_ROW(name) {#name, name},
#define SCENARIOS(LIST)                                                                            \
    int main(int count, char **words)                                                              \
    {                                                                                              \
        static const struct {                                                                      \
            const char *name;                                                                      \
            void (*run)(void);                                                                     \
        } all[] = {LIST(SCENARIO_ROW)};                                                            \
                                                                                                   \
        for (size_t i = 0; count > 1 && i < sizeof all / sizeof *all; i++) {                       \
            if (strcmp(words[1], all[i].name) == 0) {                                              \
                all[i].run();                                                                      \
                return 0;                                                                          \
            }                                                                                      \
        }                                                                                          \
        return 2;                                                                                  \
    }

#endif
