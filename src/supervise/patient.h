/* The child that `lastlap doctor` examines. It records one event with a reference, and waits. */
#ifndef LAP_SUPERVISE_PATIENT_H
#define LAP_SUPERVISE_PATIENT_H

#include "base/error.h"

#include <sys/types.h>

#define LAP_PATIENT_EVENT "doctor.test"
#define LAP_PATIENT_FIELD "sample"

struct lap_patient {
    pid_t pid;
    int line; /* Closing this makes it crash. */
};

/* Returns once it has recorded. Its dump will go to `folder`. */
int lap_patient_start(struct lap_patient *patient, const char *folder, struct lap_error *err);

/* Kills it with a signal or, given 0, has it fault. Returns the signal that it died of, or 0. */
int lap_patient_end(struct lap_patient *patient, int signal_number);

#endif
