#ifndef CUSTOMERS_H
#define CUSTOMERS_H

/* Returns a socket that gives a day's requests, one for each recv(). Every day is the same. */
int customers_connect(void);

#endif
