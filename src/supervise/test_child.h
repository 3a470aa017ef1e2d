/* The child that `lastlap doctor` examines. It records one event with a reference, and waits. */
#ifndef LAP_SUPERVISE_TEST_CHILD_H
#define LAP_SUPERVISE_TEST_CHILD_H

#include "base/error.h"

#include <sys/types.h>

#define LAP_TEST_CHILD_EVENT "doctor.test"
#define LAP_TEST_CHILD_FIELD "sample"

struct lap_test_child {
    pid_t pid;
    int line; /* Closing this makes it crash. */
};

/* Returns once it has recorded. Its dump will go to `folder`. */
int lap_test_child_start(struct lap_test_child *child, const char *folder, struct lap_error *err);

/* Kills it with a signal or, given 0, has it fault. Returns the signal that it died of, or 0. */
int lap_test_child_end(struct lap_test_child *child, int signal_number);

#endif
