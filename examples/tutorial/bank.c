/* A small server with three planted bugs, which docs/tutorial.md finds one after another. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>

#include "customers.h"

struct account {
    struct account *next;
    long balance;
    long number;
};

static struct account *accounts;
static struct account *recent; /* Where the last search ended, and the next one starts. */
static long deposits;          /* What all balances should add up to. */
static const char *deferred;   /* A request that waits for the end of the day. */

static struct account *search(struct account *account, long number)
{
    while (account && account->number != number)
        account = account->next;
    return account;
}

static struct account *find(long number)
{
    recent = search(recent, number);
    if (!recent)
        recent = search(accounts, number);
    if (!recent)
        abort();
    return recent;
}

static void open_account(long number, long balance)
{
    struct account *account = malloc(sizeof *account);

    if (!account)
        abort();
    *account = (struct account){accounts, balance, number};
    accounts = account;
    deposits += balance;
}

static void close_account(struct account *account)
{
    struct account **link = &accounts;

    while (*link && *link != account)
        link = &(*link)->next;
    *link = account->next;
    deposits -= account->balance;
    free(account);
}

static void transfer(struct account *from, struct account *to, long amount)
{
    long credited = to->balance + amount;

    from->balance -= amount;
    to->balance = credited;
}

static void audit(void)
{
    long surplus = -deposits;

    for (const struct account *account = accounts; account; account = account->next)
        surplus += account->balance;
    if (surplus != 0) {
        fprintf(stderr, "bank: the books are off by %ld\n", surplus);
        abort();
    }
}

/* A request is a word and up to three numbers, or LATER and another request. */
static void handle(const char *request)
{
    char *rest;
    long first = strtol(request + strcspn(request, " "), &rest, 10);
    long second = strtol(rest, &rest, 10);
    long third = strtol(rest, &rest, 10);

    if (strncmp(request, "OPEN ", 5) == 0) {
        open_account(first, second);
    } else if (strncmp(request, "CLOSE ", 6) == 0) {
        close_account(find(first));
    } else if (strncmp(request, "PAY ", 4) == 0) {
        transfer(find(first), find(second), third);
    } else if (strncmp(request, "LATER ", 6) == 0) {
        deferred = request + 6;
    } else if (strcmp(request, "AUDIT") == 0) {
        audit();
    } else {
        fprintf(stderr, "bank: bad request '%s'\n", request);
        abort();
    }
}

int main(void)
{
    static char request[64];
    int customers = customers_connect();
    ssize_t length;

    while ((length = recv(customers, request, sizeof request, 0)) > 0) {
        request[length - 1] = '\0'; /* In place of the newline. */
        handle(request);
    }
    if (deferred)
        handle(deferred);
    puts("bank: closed for the day");
    return 0;
}
