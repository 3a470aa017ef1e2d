/* A shared library for the subject to crash in. */
#ifndef TESTS_EXPORT_LEDGER_H
#define TESTS_EXPORT_LEDGER_H

struct account {
    int number;
    long balance;
    char owner[16];
    long *limit;
};

__attribute__((visibility("default"))) long ledger_post(struct account *account, long amount);

#endif
