/* Encrypts what is written to it, by piping it through the age program. */
#ifndef LAP_PACK_ENCRYPT_H
#define LAP_PACK_ENCRYPT_H

#include "base/out.h"

#include <sys/types.h>

struct lap_encryption {
    struct lap_out out; /* Takes the plain text. */
    pid_t age;
};

/* Each recipient is a public key, of age or SSH, or a file of them. The result goes to `fd`. */
int lap_encryption_open(struct lap_encryption *encryption, const char *const *recipients,
                        size_t count, int fd, struct lap_error *err);

/* Succeeds only if all the plain text was encrypted and written. */
int lap_encryption_finish(struct lap_encryption *encryption, struct lap_error *err);

/* Abandons what was not finished. Accepts a zeroed struct. */
void lap_encryption_close(struct lap_encryption *encryption);

#endif
