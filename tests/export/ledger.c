#include "ledger.h"

long ledger_post(struct account *account, long amount)
{
    long after = account->balance + amount;

    return after > *account->limit ? -1 : after;
}
