/* A loopback port for one user. Whoever connects can read the target's memory, and change it. */
#include "remote/server.h"

#include <arpa/inet.h>
#include <errno.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <stdio.h>

static struct sockaddr_in loopback(uint16_t port)
{
    return (struct sockaddr_in){AF_INET, htons(port), {htonl(INADDR_LOOPBACK)}};
}

int lap_server_listen(uint16_t *port, struct lap_error *err)
{
    LAP_AUTO_CLOSE int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    struct sockaddr_in address = loopback(*port);
    socklen_t size = sizeof(address);
    int on = 1;

    if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof(on)) < 0 ||
        setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof(on)) < 0 ||
        bind(fd, (struct sockaddr *)&address, size) < 0 || listen(fd, 8) < 0 ||
        getsockname(fd, (struct sockaddr *)&address, &size) < 0)
        return lap_fail_errno(err, NULL, "cannot listen on 127.0.0.1:%u", *port);
    *port = ntohs(address.sin_port);
    return lap_take_fd(&fd);
}

/*
 * Looks for the client's end of a connection in one of the kernel's tables, where `prefix` comes
 * before each IPv4 address. A socket that its owner has closed has no inode and is listed as
 * root's.
 */
static bool find_owner(const char *table, const char *prefix, const struct sockaddr_in *client,
                       const struct sockaddr_in *server, uid_t *out)
{
    FILE *file = fopen(table, "re");
    char wanted[128], line[512];
    bool found = false;

    snprintf(wanted, sizeof(wanted), ": %s%08X:%04X %s%08X:%04X ", prefix, client->sin_addr.s_addr,
             ntohs(client->sin_port), prefix, server->sin_addr.s_addr, ntohs(server->sin_port));
    while (file && !found && fgets(line, sizeof(line), file)) {
        const char *match = strstr(line, wanted);
        char uid[16], inode[24];

        /* State, queues, timer, retransmissions, owner, timeout, inode. */
        found = match &&
                sscanf(match + strlen(wanted), "%*s %*s %*s %*s %15s %*s %23s", uid, inode) == 2 &&
                strcmp(inode, "0") != 0;
        if (found)
            *out = (uid_t)strtoul(uid, NULL, 10);
    }
    if (file)
        fclose(file);
    return found;
}

static bool is_this_user(int connection, struct lap_problems *problems)
{
    struct sockaddr_in client = {0}, server = {0};
    socklen_t size = sizeof(client);
    uid_t owner;

    if (getpeername(connection, (struct sockaddr *)&client, &size) < 0 ||
        getsockname(connection, (struct sockaddr *)&server, &size) < 0 ||
        !(find_owner("/proc/net/tcp", "", &client, &server, &owner) ||
          find_owner("/proc/net/tcp6", "0000000000000000FFFF0000", &client, &server, &owner))) {
        lap_problem(problems, LAP_WARNING, NULL, LAP_NO_OFFSET,
                    "refused a connection whose user cannot be told");
        return false;
    }
    if (owner != geteuid())
        lap_problem(problems, LAP_WARNING, NULL, LAP_NO_OFFSET,
                    "refused a connection from user %u: only user %u is served", owner, geteuid());
    return owner == geteuid();
}

int lap_server_accept(int listener, int signals, struct lap_problems *problems, int *out,
                      struct lap_error *err)
{
    *out = -1;
    while (*out < 0 && lap_server_wait(listener, POLLIN, signals)) {
        LAP_AUTO_CLOSE int fd = accept4(listener, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);

        if (fd < 0 && errno != EAGAIN && errno != ECONNABORTED)
            return lap_fail_errno(err, NULL, "cannot accept a connection");
        if (fd >= 0 && is_this_user(fd, problems))
            *out = lap_take_fd(&fd);
    }
    return 0;
}
