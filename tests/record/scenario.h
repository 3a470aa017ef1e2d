/* The program that the recorder's tests run: `subject SCENARIO [ARGUMENT]`. */
#ifndef TESTS_RECORD_SCENARIO_H
#define TESTS_RECORD_SCENARIO_H

#include <lastlap.h>

#include <pthread.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

/* The process exits with 0 when a scenario returns. */
#define SCENARIO(name)                                                                             \
    static void scenario_##name(const char *argument);                                             \
    __attribute__((constructor)) static void add_##name(void)                                      \
    {                                                                                              \
        add_scenario(#name, scenario_##name);                                                      \
    }                                                                                              \
    static void scenario_##name(__attribute__((unused)) const char *argument)

#define CHECK(condition) ((condition) ? (void)0 : check_failed(__FILE__, __LINE__, #condition))

void add_scenario(const char *name, void (*run)(const char *argument));
_Noreturn void check_failed(const char *file, int line, const char *condition);

void start(void);
void snapshot(void);
void crash(void); /* Writes to address 0x10. */
bool is(const char *argument, const char *word);
void say(const char *text); /* To standard output; async-signal-safe. */
void handle(int number, void (*handler)(int, siginfo_t *, void *), int flags,
            struct sigaction *old);
pthread_t spawn(void *(*work)(void *), uintptr_t argument);
void *map_pages(size_t count);

#endif
