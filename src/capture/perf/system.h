/*
 * The seam: all that capture asks of the kernel. Nothing else in this folder makes a system call
 * on a perf event or reads sysfs, so a program linked with another system.c captures from whatever
 * that one pretends to be. Each call fails as the system call does, with errno.
 */
#ifndef LAP_CAPTURE_PERF_SYSTEM_H
#define LAP_CAPTURE_PERF_SYSTEM_H

#include <linux/perf_event.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

int lap_system_perf_open(struct perf_event_attr *attr, pid_t pid, int cpu, unsigned long flags);
void lap_system_perf_close(int fd);
int lap_system_perf_control(int fd, unsigned long request, unsigned long argument);

/* NULL on failure. The kernel overwrites a ring that is not writable when it is full. */
void *lap_system_perf_map(int fd, size_t offset, size_t size, bool writable);
void lap_system_perf_unmap(void *start, size_t size);

/* The counter that Intel PT's timestamps are of; 0 on other processors. */
uint64_t lap_system_counter(void);

/* Opens a file or folder of sysfs or procfs for reading. */
int lap_system_open(const char *path);

#endif
