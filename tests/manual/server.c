/*
 * The `./server` of the manual's examples, with the functions, variables and events that they name.
 * It serves a few requests and crashes. With an argument it waits for the end of its input instead.
 */
#include <lastlap.h>

#include <dlfcn.h>
#include <stdio.h>
#include <string.h>

struct zone {
    int numa_node;
};

struct connection {
    int port;
    unsigned char frame[64];
};

static long parse(char *buf, long len);

static void alloc_page(struct zone *zone, int order)
{
    int numa_node = zone->numa_node;

    LAP_TRACE("mm.pagefault", LAP_I32("order", order), LAP_BOOL("remote", numa_node != 0));
}

static void handle(int request, const char *user)
{
    LAP_TRACE("db.write", LAP_PTR("buf", user), LAP_U64("len", strlen(user)),
              LAP_I32("request", request));
}

static void handle_request(struct connection *connection, int number)
{
    LAP_SPAN("request", LAP_I32("number", number));
    static char line[] = "GET /";

    LAP_TRACE("net.rx", LAP_U16("port", connection->port), LAP_PTR("mbuf", connection),
              LAP_REF_WITH("frame", connection->frame, sizeof connection->frame, LAP_ETHERNET));
    parse(line, sizeof line);
}

static void hang_up(struct connection *connection)
{
    if (connection->port == 80)
        __builtin_trap();
}

int main(int argc, char **argv)
{
    static struct connection connection = {80, {[12] = 0x08, 0x00, 0x45, 0, 0, 50}};
    struct zone zone = {1};

    (void)argv;
    dlopen("libz.so.1", RTLD_NOW);
    lap_start(NULL);
    for (int number = 0; number < 5; number++) {
        handle_request(&connection, number);
        alloc_page(&zone, number);
        handle(number, "ada");
    }
    if (argc < 2)
        hang_up(&connection);
    puts("ready");
    fflush(stdout);
    while (getchar() != EOF)
        continue;
    return 0;
}

#line 86 "parse.c"
static long parse(char *buf, long len)
{
    return buf[0] + len;
}
