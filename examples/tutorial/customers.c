/* Stands in for the network. It has no bugs, and reading it spoils the tutorial. */
#include "customers.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

static int ends[2];

static void ask(const char *request)
{
    send(ends[1], request, strlen(request), MSG_NOSIGNAL);
}

static void make_small_payments(int count)
{
    char request[64];

    for (int i = 0; i < count; i++) {
        snprintf(request, sizeof request, "PAY %d %d %d\n", 101 + i % 3, 101 + (i + 1) % 3,
                 10 + i % 90);
        ask(request);
    }
}

static void *spend_the_day(void *unused)
{
    ask("OPEN 101 5000\n");
    ask("OPEN 102 5000\n");
    ask("OPEN 103 5000\n");
    ask("OPEN 104 100\n");
    make_small_payments(1000);
    ask("CLOSE 104\n");
    make_small_payments(1000);
    ask("PAY 102 102 737\n");
    make_small_payments(1000);
    ask("AUDIT\n");
    ask("LATER PAY 103 101 250\n");
    make_small_payments(1);
    close(ends[1]);
    return unused;
}

int customers_connect(void)
{
    pthread_t thread;

    if (socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends) < 0 ||
        pthread_create(&thread, NULL, spend_the_day, NULL) != 0) {
        fputs("bank: cannot start the customers\n", stderr);
        exit(1);
    }
    pthread_detach(thread);
    return ends[0];
}
