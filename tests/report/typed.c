/* Records one struct with every kind of member, and takes a snapshot. */
#include <lastlap.h>
#include <math.h>
#include <stdbool.h>

enum state {
    CLOSED = -1,
    LISTENING,
    ESTABLISHED = 200
};

typedef struct {
    uint16_t port;
    unsigned char address[4];
} endpoint;

struct connection {
    uint64_t id;
    int16_t balance;
    enum state state, previous, unnamed;
    bool secure;
    char name[12];
    const endpoint peer;
    unsigned flag : 1, level : 11;
    int delta : 5;
    union {
        uint32_t word;
        uint8_t octets[4];
    };
    float ratio;
    double cost, unset;
    int grid[2][3];
    endpoint route[2];
    struct connection *next;
    int many[100];
    char tail[];
};

static struct connection connection = {
    .id = UINT64_MAX,
    .balance = -42,
    .state = ESTABLISHED,
    .previous = CLOSED,
    .unnamed = 7,
    .secure = true,
    .name = "caf\xc3\xa9 \"x\"",
    .peer = {443, {192, 0, 2, 1}},
    .flag = 1,
    .level = 1234,
    .delta = -3,
    .word = 0x04030201,
    .ratio = 0.1F,
    .cost = 1e100,
    .unset = NAN,
    .grid = {{1, 2, 3}, {4, 5, 6}},
    .route = {{1}, {2}},
    .next = (struct connection *)0x1000,
    .many = {[99] = 9},
};

int main(void)
{
    if (lap_start(NULL) < 0)
        return 2;
    LAP_TRACE("connection", LAP_REF_AS("it", struct connection, &connection));
    LAP_TRACE("peer", LAP_REF_AS("it", const endpoint, &connection.peer));
    return lap_snapshot(NULL) < 0;
}
