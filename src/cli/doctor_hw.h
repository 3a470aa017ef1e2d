/* `lastlap doctor --hw`: tests the trace unit, and leaves one file for a bug report. */
#ifndef LAP_CLI_DOCTOR_HW_H
#define LAP_CLI_DOCTOR_HW_H

/* `mode` is as for `run --hw`, and `output` may be NULL. Returns the exit status. */
int lap_doctor_test_hw(const char *mode, const char *output);

#endif
