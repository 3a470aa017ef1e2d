#include "interpose/record/names.h"

#include "os/line.h"

#include <netinet/in.h>
#include <sys/mman.h>
#include <sys/un.h>
#include <unistd.h>

#define BLOCK_SIZE (LAP_NAMES_PER_BLOCK * sizeof(struct lap_file_name))
#define ELLIPSIS "..."

struct lap_file_name *lap_name_blocks[LAP_NAME_BLOCKS];

static const struct lap_file_name unknown;

union address {
    struct sockaddr any;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
    struct sockaddr_un local;
};

__attribute__((format(printf, 2, 3))) static void append(struct lap_file_name *name,
                                                         const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    name->size +=
        lap_vformat(name->text + name->size, sizeof name->text - name->size, format, arguments);
    va_end(arguments);
}

static void append_v4(struct lap_file_name *name, const uint8_t *bytes, in_port_t port)
{
    append(name, "%u.%u.%u.%u:%u", bytes[0], bytes[1], bytes[2], bytes[3], ntohs(port));
}

/* As RFC 5952 has it. inet_ntop() goes through stdio. */
static void append_v6(struct lap_file_name *name, const struct in6_addr *address, in_port_t port)
{
    size_t gap = 8, gap_size = 1;

    for (size_t i = 0, run = 0; i < 8; i++) {
        run = address->s6_addr16[i] ? 0 : run + 1;
        if (run > gap_size) {
            gap_size = run;
            gap = i + 1 - run;
        }
    }
    append(name, "[");
    for (size_t i = 0; i < 8; i += i == gap ? gap_size : 1) {
        if (i == gap)
            append(name, "::");
        else
            append(name, "%s%x", i && i != gap + gap_size ? ":" : "", ntohs(address->s6_addr16[i]));
    }
    append(name, "]:%u", ntohs(port));
}

static void append_address(struct lap_file_name *name, struct lap_peer given)
{
    const size_t path_at = offsetof(struct sockaddr_un, sun_path);
    size_t size = LAP_MIN(given.size, sizeof(union address));
    union address address = {0};

    memcpy(&address, given.address, size);
    if (address.any.sa_family == AF_INET && size >= offsetof(struct sockaddr_in, sin_zero)) {
        append_v4(name, (const uint8_t *)&address.v4.sin_addr, address.v4.sin_port);
    } else if (address.any.sa_family == AF_INET6 &&
               size >= offsetof(struct sockaddr_in6, sin6_scope_id)) {
        if (IN6_IS_ADDR_V4MAPPED(&address.v6.sin6_addr))
            append_v4(name, address.v6.sin6_addr.s6_addr + 12, address.v6.sin6_port);
        else
            append_v6(name, &address.v6.sin6_addr, address.v6.sin6_port);
    } else if (address.any.sa_family == AF_UNIX && size > path_at) {
        size_t abstract = !address.local.sun_path[0];
        const char *path = address.local.sun_path + abstract;

        size = LAP_MIN(size - path_at, sizeof address.local.sun_path) - abstract;
        append(name, "%s%.*s", abstract ? "@" : "", (int)strnlen(path, size), path);
    } else {
        append(name, "*");
    }
}

static bool is_nameless(struct lap_peer peer)
{
    return peer.size <= sizeof(sa_family_t);
}

static void append_peer(struct lap_file_name *name, struct lap_peer peer)
{
    append(name, LAP_PEER_MARK);
    append_address(name, peer);
}

static void append_protocol(struct lap_file_name *name, int fd, sa_family_t family)
{
    int protocol = 0, type = SOCK_STREAM;

    if (family == AF_INET || family == AF_INET6)
        getsockopt(fd, SOL_SOCKET, SO_PROTOCOL, &protocol, &(socklen_t){sizeof protocol});
    else if (family == AF_UNIX)
        getsockopt(fd, SOL_SOCKET, SO_TYPE, &type, &(socklen_t){sizeof type});
    name->is_tcp = protocol == IPPROTO_TCP || protocol == IPPROTO_MPTCP;
    append(name, "%s ",
           name->is_tcp              ? "tcp"
           : protocol == IPPROTO_UDP ? "udp"
           : protocol                ? "ip"
           : type != SOCK_STREAM     ? "unixgram"
           : family == AF_UNIX       ? "unix"
           : family == AF_NETLINK    ? "netlink"
           : family == AF_PACKET     ? "packet"
                                     : "socket");
}

/* Returns 0 or an errno. */
static int describe_socket(int fd, struct lap_peer peer, struct lap_file_name *name)
{
    union address address = {0};
    struct lap_peer asked = {&address.any, sizeof address};
    struct ucred process = {0};

    if (getsockname(fd, &address.any, &asked.size) < 0)
        return errno;

    sa_family_t family = address.any.sa_family;
    append_protocol(name, fd, family);
    append_address(name, asked);
    name->local_size = name->size;
    asked.size = sizeof address;
    if (is_nameless(peer) && getpeername(fd, &address.any, &asked.size) == 0)
        peer = asked;
    if (!is_nameless(peer) && family != AF_NETLINK)
        append_peer(name, peer);
    else if (family == AF_UNIX && peer.size &&
             getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &process, &(socklen_t){sizeof process}) == 0)
        append(name, LAP_PEER_MARK "pid %d", process.pid);
    return 0;
}

/* Of a path that is too long, the end says most. */
void lap_name_of_path(const char *path, struct lap_file_name *out)
{
    size_t size = strlen(path), room = sizeof out->text - sizeof ELLIPSIS;

    *out = unknown;
    if (size < sizeof out->text)
        append(out, "%s", path);
    else
        append(out, ELLIPSIS "%s", path + size - room);
    out->is_sink = strcmp(path, "/dev/null") == 0 || strcmp(path, "/dev/zero") == 0;
}

static bool describe_file(int fd, struct lap_file_name *name)
{
    char link[40], path[sizeof name->text];

    LAP_FORMAT(link, "/proc/thread-self/fd/%d", fd);

    ssize_t size = readlink(link, path, sizeof path - 1);
    if (size <= 0)
        return false;
    path[size] = '\0';
    if ((size_t)size == sizeof path - 1)
        memcpy(path + sizeof path - sizeof ELLIPSIS, ELLIPSIS, sizeof ELLIPSIS);
    lap_name_of_path(path, name);
    return true;
}

static struct lap_file_name *slot_of(int fd)
{
    unsigned index = (unsigned)fd / LAP_NAMES_PER_BLOCK;

    if (index >= LAP_NAME_BLOCKS)
        return NULL;

    struct lap_file_name *block = __atomic_load_n(&lap_name_blocks[index], __ATOMIC_RELAXED);
    if (!block) {
        void *made =
            mmap(NULL, BLOCK_SIZE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

        if (made == MAP_FAILED)
            return NULL;
        if (__atomic_compare_exchange_n(&lap_name_blocks[index], &block, made, false,
                                        __ATOMIC_RELAXED, __ATOMIC_RELAXED))
            block = made;
        else
            munmap(made, BLOCK_SIZE);
    }
    return &block[(unsigned)fd % LAP_NAMES_PER_BLOCK];
}

/* Threads that race to name a descriptor write the same bytes. */
static const struct lap_file_name *publish(int fd, const struct lap_file_name *name)
{
    struct lap_file_name *slot = slot_of(fd);
    const size_t from = offsetof(struct lap_file_name, local_size);

    if (!slot)
        return &unknown;
    memcpy((char *)slot + from, (const char *)name + from, sizeof *name - from);
    /* Release, with lap_name_of(). */
    __atomic_store_n(&slot->size, name->size, __ATOMIC_RELEASE);
    return slot;
}

const struct lap_file_name *lap_name_learn(int fd, struct lap_peer peer)
{
    struct lap_file_name name = {0};
    int saved = errno, error = fd < 0 ? EBADF : describe_socket(fd, peer, &name);

    /* Without /proc the name is "?", so that it is not asked for again at every call. */
    if (error && error != EBADF && !describe_file(fd, &name))
        append(&name, "?");

    const struct lap_file_name *kept = name.size ? publish(fd, &name) : &unknown;
    errno = saved;
    return kept;
}

const struct lap_file_name *lap_name_opened(int fd, const char *path)
{
    struct lap_file_name name;
    int saved = errno;

    if (*path == '/' || !describe_file(fd, &name))
        lap_name_of_path(path, &name);

    const struct lap_file_name *kept = publish(fd, &name);
    errno = saved;
    return kept;
}

void lap_names_forget(unsigned first, unsigned last)
{
    last = LAP_MIN(last, LAP_NAME_BLOCKS * LAP_NAMES_PER_BLOCK - 1);
    for (unsigned fd = first; fd <= last; fd++) {
        struct lap_file_name *block =
            __atomic_load_n(&lap_name_blocks[fd / LAP_NAMES_PER_BLOCK], __ATOMIC_RELAXED);
        uint8_t *size = block ? &block[fd % LAP_NAMES_PER_BLOCK].size : NULL;

        if (!size)
            fd |= LAP_NAMES_PER_BLOCK - 1;
        else if (__atomic_load_n(size, __ATOMIC_RELAXED)) /* Or the page would be allocated. */
            __atomic_store_n(size, 0, __ATOMIC_RELAXED);
    }
}

void lap_name_with_peer(const struct lap_file_name *socket, struct lap_peer peer,
                        struct lap_file_name *out)
{
    *out = *socket;
    if (is_nameless(peer) || !socket->local_size || peer.address->sa_family == AF_NETLINK)
        return;
    out->size = socket->local_size;
    append_peer(out, peer);
}
