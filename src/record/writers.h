/* For those who start threads. recorder.h has the rest of writers.c. */
#ifndef LAP_RECORD_WRITERS_H
#define LAP_RECORD_WRITERS_H

/* A thread is about to start: has a ring ready, so that its first event need not make one. */
void lap_writer_make_spare(void);

#endif
