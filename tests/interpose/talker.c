/* Input and output in all its forms. Most scenarios end in abort(), for a dump. */
#include "scenario.h"

#include <arpa/inet.h>
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <syslog.h>

#define PIECE(text)                                                                                \
    {                                                                                              \
        (void *)(text), sizeof(text) - 1                                                           \
    }

int early_library_is_here(void);

static char buffer[4096];

__attribute__((always_inline)) static inline void put(int fd, const char *text)
{
    CHECK(write(fd, text, strlen(text)) == (ssize_t)strlen(text));
}

/* The compiler knows the buffer's size and not this, so it calls the fortified functions. */
static size_t unknown(size_t size)
{
    __asm__("" : "+r"(size));
    return size;
}

APART static void files(void)
{
    struct iovec out[] = {PIECE(""), PIECE("two "), PIECE(""), PIECE("pieces")};
    struct iovec in[] = {{buffer, 2}, {buffer + 100, 100}};
    int fd = open("data", O_RDWR | O_CREAT, 0640);

    put(fd, "plain ");
    CHECK(writev(fd, out, 4) == 10 && pwrite(fd, "P", 1, 0) == 1);
    CHECK(lseek(fd, 0, SEEK_SET) == 0 && read(fd, buffer, unknown(5)) == 5);
    CHECK(readv(fd, in, 2) == 11 && pread(fd, buffer, unknown(3), 6) == 3);
    CHECK(preadv2(fd, in, 2, 10, 0) == 6 && close(fd) == 0);
    CHECK(read(fd, buffer, 1) < 0 && errno == EBADF);
    CHECK(open("missing", (int)unknown(O_RDONLY)) < 0 && errno == ENOENT);
    abort();
}

APART static void streams(void)
{
    FILE *file = fopen("stream", "w+");

    CHECK(file && fprintf(file, "%d bottles\n", 99) > 0);
    rewind(file);
    CHECK(fgets(buffer, sizeof buffer, file) && fclose(file) == 0);
    abort();
}

/* Each way to give a number to another file, with no wrapper on the call that opens it. */
static void renumbered(void)
{
    int ends[2], fd = open("first", O_WRONLY | O_CREAT, 0600);

    put(fd, "to first");
    CHECK(syscall(SYS_close, fd) == 0);
    CHECK(syscall(SYS_openat, AT_FDCWD, "second", O_WRONLY | O_CREAT, 0600) == fd);
    put(fd, "to second");
    CHECK(pipe(ends) == 0 && dup2(ends[1], fd) == fd);
    put(fd, "to pipe");
    CHECK(fclose(fdopen(fd, "w")) == 0 && memfd_create("third", 0) == fd);
    put(fd, "to /memfd:third");
    abort();
}

static int bound(int type, struct sockaddr_in *address)
{
    int fd = socket(AF_INET, type, 0);

    *address = (struct sockaddr_in){AF_INET, 0, {htonl(INADDR_LOOPBACK)}};
    CHECK(bind(fd, (void *)address, sizeof *address) == 0);
    CHECK(getsockname(fd, (void *)address, &(socklen_t){sizeof *address}) == 0);
    printf("%d\n", ntohs(address->sin_port));
    fflush(stdout);
    return fd;
}

static int connected(int *server)
{
    struct sockaddr_in address;
    int listener = bound(SOCK_STREAM, &address), client = socket(AF_INET, SOCK_STREAM, 0);

    CHECK(listen(listener, 1) == 0 && connect(client, (void *)&address, sizeof address) == 0);
    CHECK((*server = accept(listener, NULL, NULL)) >= 0);
    return client;
}

/* The client's calls bypass libc, so that the dump has the server's side alone. */
static void serve(void)
{
    static const char request[] = "GET /secret-page HTTP/1.1\r\nHost: example.org\r\n\r\n";
    struct iovec reply[] = {PIECE("HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\n"), PIECE("hi")};
    struct sockaddr_in address;
    int listener = bound(SOCK_STREAM, &address), client = socket(AF_INET, SOCK_STREAM, 0);

    CHECK(listen(listener, 1) == 0 && syscall(SYS_connect, client, &address, sizeof address) == 0);

    int server = accept4(listener, NULL, NULL, 0);
    CHECK(syscall(SYS_write, client, request, strlen(request)) > 0);
    CHECK(recv(server, buffer, unknown(4), MSG_PEEK | MSG_WAITALL) == 4);
    CHECK(recv(server, buffer, unknown(4), MSG_WAITALL) == 4);
    CHECK(recv(server, buffer, strlen(request) - 4, MSG_WAITALL) > 0);
    memset(buffer, 0, sizeof buffer);
    CHECK(sendmsg(server, &(struct msghdr){.msg_iov = reply, .msg_iovlen = 2}, 0) > 0);
    abort();
}

static void datagrams(void)
{
    struct sockaddr_in one, other, from[2];
    int sender = bound(SOCK_DGRAM, &one), receiver = bound(SOCK_DGRAM, &other);
    struct iovec out[] = {PIECE("first"), PIECE("second")}, in[] = {{buffer, 9}, {buffer + 9, 9}};
    struct mmsghdr sent[] = {{{&other, sizeof other, out, 1}},
                             {{&other, sizeof other, out + 1, 1}}};
    struct mmsghdr got[] = {{{from, sizeof *from, in, 1}}, {{from + 1, sizeof *from, in + 1, 1}}};

    CHECK(sendmmsg(sender, sent, 2, 0) == 2 && recvmmsg(receiver, got, 2, 0, NULL) == 2);
    CHECK(sendto(sender, "truncated", 9, 0, (void *)&other, sizeof other) == 9);
    CHECK(recvfrom(receiver, buffer, unknown(5), MSG_TRUNC, (void *)from,
                   &(socklen_t){sizeof *from}) == 9);
    abort();
}

/* Calls that succeed, or fail, without the kernel reading the memory that they name. */
static void bad_memory(void)
{
    char *bad = mmap(NULL, 4096, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    int null = open("/dev/null", O_WRONLY), server, client = connected(&server);

    CHECK(write(null, bad, 10) == 10 && writev(null, (struct iovec[]){{bad, 1}, {bad, 2}}, 2) == 3);
    CHECK(write(client, bad, 10) < 0 && errno == EFAULT);
    CHECK(writev(client, (void *)bad, 1) < 0 && sendmsg(client, (void *)bad, 0) < 0);
    CHECK(open(bad, O_RDONLY) < 0 && errno == EFAULT && connect(client, (void *)bad, 16) < 0);
    put(client, "discarded");
    CHECK(recv(server, bad, 9, MSG_TRUNC | MSG_WAITALL) == 9);
}

static void long_input(void)
{
    int ends[2];

    CHECK(pipe(ends) == 0);
    memset(buffer, 'x', 3000);
    CHECK(write(ends[1], buffer, 3000) == 3000 && read(ends[0], buffer, sizeof buffer) == 3000);
    memset(buffer, 'y', 3000);
    abort();
}

static void last_words(void)
{
    /* A masked message goes nowhere. */
    setlogmask(LOG_UPTO(LOG_ERR));
    syslog(LOG_DEBUG, "masked");
    fputs("starting up\nfatal: ", stderr);
    fprintf(stderr, "table %d is full\n\n", 7);
    abort();
}

/* With no descriptor to be had, the message reaches no logger of this machine. */
static void logs(void)
{
    struct rlimit files;

    CHECK(getrlimit(RLIMIT_NOFILE, &files) == 0);
    CHECK(setrlimit(RLIMIT_NOFILE, &(struct rlimit){0, files.rlim_max}) == 0);
    errno = ENOSPC;
    syslog(LOG_ERR, "disk %s: %m", "one");
    CHECK(setrlimit(RLIMIT_NOFILE, &files) == 0);
    abort();
}

static void flood(void)
{
    int ends[2];

    CHECK(pipe(ends) == 0);
    for (int i = 0; i < 1000; i++) {
        snprintf(buffer, sizeof buffer, "request %d", i);
        put(ends[1], buffer);
        CHECK(read(ends[0], buffer, sizeof buffer) > 0);
    }
    for (int i = 0; i < 500000; i++) {
        void *block = malloc(24);

        ESCAPE(block);
        free(block);
    }
    abort();
}

static void early(void)
{
    CHECK(early_library_is_here());
    abort();
}

/* The first call of each kind does the most work: it names the descriptor and claims a ring. */
static void *call_each(void *unused)
{
    errno = EDOM;

    void *block = calloc(3, 5);
    int fd = open(".", O_RDONLY), copy = dup(fd);
    ESCAPE(block);
    free(block);
    CHECK(fd >= 0 && close(copy) == 0 && close(fd) == 0 && write(1, "", 0) == 0 && errno == EDOM);
    return unused;
}

static void small_stack(void)
{
    pthread_attr_t attributes;
    pthread_t thread;

    pthread_attr_init(&attributes);
    CHECK(pthread_attr_setstacksize(&attributes, PTHREAD_STACK_MIN) == 0);
    CHECK(pthread_create(&thread, &attributes, call_each, NULL) == 0);
    pthread_join(thread, NULL);

    /* In a child, that first call also makes the arena. */
    pid_t child = fork();
    int status;
    if (child == 0) {
        CHECK(pthread_create(&thread, &attributes, call_each, NULL) == 0);
        pthread_join(thread, NULL);
        _exit(0);
    }
    CHECK(waitpid(child, &status, 0) == child && status == 0);
}

static void note_cleanup(void *flag)
{
    *(int *)flag = 1;
}

static void *read_for_ever(void *cleaned)
{
    int ends[2];

    CHECK(pipe(ends) == 0);
    pthread_cleanup_push(note_cleanup, cleaned);
    CHECK(read(ends[0], buffer, 1) == -2);
    pthread_cleanup_pop(0);
    return NULL;
}

/* malloc() is no cancellation point, although recording it may have to open files. */
static void *allocate_while_cancelled(void *reached)
{
    pthread_cancel(pthread_self());

    void *block = malloc(1);
    ESCAPE(block);
    free(block);
    *(int *)reached = 1;
    pthread_testcancel();
    return NULL;
}

static void cancelled(void)
{
    int cleaned = 0, reached = 0;
    pthread_t reader = start_thread(read_for_ever, &cleaned);
    void *result;

    CHECK(pthread_cancel(reader) == 0 && pthread_join(reader, &result) == 0);
    CHECK(result == PTHREAD_CANCELED && cleaned);
    CHECK(pthread_join(start_thread(allocate_while_cancelled, &reached), &result) == 0);
    CHECK(result == PTHREAD_CANCELED && reached);
}

static int null_fd;
static volatile sig_atomic_t ticks;

static void write_in_handler(int number)
{
    (void)number;
    ticks += write(null_fd, "tick", 4) == 4;
}

static void interrupted(void)
{
    null_fd = open("/dev/null", O_WRONLY);
    signal(SIGALRM, write_in_handler);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 200}, {0, 200}}, NULL);
    while (ticks < 200) {
        void *block = malloc(40);

        ESCAPE(block);
        put(null_fd, "main");
        free(block);
    }
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 0}, {0, 0}}, NULL);
    abort();
}

static void children(void)
{
    int fd = open("parents", O_WRONLY | O_CREAT, 0600), status;
    int other = open("childs", O_WRONLY | O_CREAT, 0600);
    pid_t child = vfork(); /* NOLINT(clang-analyzer-security.insecureAPI.vfork) */

    /* NOLINTBEGIN(clang-analyzer-unix.Vfork): as Python and shells do. */
    if (child == 0)
        _exit(dup2(other, fd) != fd || write(fd, "vforked", 7) != 7 || close(other) != 0);
    /* NOLINTEND(clang-analyzer-unix.Vfork) */
    CHECK(waitpid(child, &status, 0) == child && status == 0);
    if ((child = fork()) == 0) {
        put(other, "forked");
        abort();
    }
    CHECK(waitpid(child, &status, 0) == child);
    put(fd, "parent");
    abort();
}

static void lookups(void)
{
    CHECK(!dlsym(RTLD_DEFAULT, "no_such_function"));
    call_each(NULL);

    const char *message = dlerror();
    CHECK(message && strstr(message, "no_such_function") && !dlerror());
}

/* clang-format off */
#define LIST(X)                                                                                    \
    X(files) X(streams) X(renumbered) X(serve) X(datagrams) X(bad_memory) X(long_input)            \
    X(last_words) X(logs) X(flood) X(early) X(small_stack) X(cancelled) X(interrupted)             \
    X(children) X(lookups)
/* clang-format on */
SCENARIOS(LIST)
