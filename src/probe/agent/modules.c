/*
 * Gets each module's plan from `lastlap run`, before any of the module's code has run.
 *
 * Libraries that are opened later are seen as a debugger sees them: by a hook on the function that
 * the loader calls whenever its list has changed. Wrapping dlopen() would come after their
 * constructors, and would change whose search path is used.
 */
#include "arena/notice.h"
#include "base/cursor.h"
#include "base/macros.h"
#include "os/libc.h"
#include "os/line.h"
#include "probe/agent/applied.h"
#include "record/hooks.h"

#include <errno.h>
#include <fcntl.h>
#include <link.h>
#include <poll.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

enum {
    MOST_MODULES = 4096,
    LONGEST_WAIT_MS = 120000,
};

static struct sockaddr_un server = {.sun_family = AF_UNIX};
static const struct r_debug *loader;

/* The modules that have been asked about. */
static struct module {
    const void *headers;
    uintptr_t bias;
    bool is_loaded;
} modules[MOST_MODULES];
static size_t module_count;

static void find_build_id(struct lap_cursor notes, size_t alignment,
                          struct lap_plan_request *request)
{
    while (lap_cursor_left(&notes)) {
        uint32_t owner_size = lap_cursor_u32(&notes), size = lap_cursor_u32(&notes);
        uint32_t type = lap_cursor_u32(&notes);
        const uint8_t *owner = lap_cursor_take(&notes, owner_size);

        lap_cursor_seek(&notes, LAP_ROUND_UP(notes.position, alignment));
        if (type == NT_GNU_BUILD_ID && owner && owner_size == 4 && memcmp(owner, "GNU", 4) == 0 &&
            size <= sizeof request->build_id) {
            request->build_id_size = lap_cursor_copy(&notes, request->build_id, size) ? size : 0;
            return;
        }
        lap_cursor_skip(&notes, LAP_ROUND_UP((uint64_t)size, alignment));
    }
}

static void find_loader(const ElfW(Dyn) * entry)
{
    for (; entry->d_tag != DT_NULL; entry++)
        if (entry->d_tag == DT_DEBUG)
            loader = (const struct r_debug *)entry->d_un.d_ptr;
}

static void describe(const struct dl_phdr_info *info, struct lap_plan_request *request)
{
    const char *path = request->is_program ? (const char *)getauxval(AT_EXECFN) : info->dlpi_name;

    LAP_FORMAT(request->name, "%s", strrchr(path, '/') ? strrchr(path, '/') + 1 : path);
    for (const ElfW(Phdr) *segment = info->dlpi_phdr; segment < info->dlpi_phdr + info->dlpi_phnum;
         segment++) {
        uintptr_t start = info->dlpi_addr + segment->p_vaddr;

        if (segment->p_type == PT_NOTE)
            find_build_id(lap_cursor_over((const void *)start, segment->p_memsz),
                          segment->p_align == 8 ? 8 : 4, request);
        else if (segment->p_type == PT_DYNAMIC && request->is_program)
            find_loader((const ElfW(Dyn) *)start);
        else if (segment->p_type == PT_LOAD && loader && loader->r_brk - start < segment->p_memsz)
            request->loader_hook = loader->r_brk - info->dlpi_addr;
    }
}

static bool send_request(const struct lap_plan_request *request, int reply_to, int file)
{
    const int descriptors[] = {reply_to, file};
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof descriptors)] = {0};
    struct iovec body = {(void *)request, sizeof *request};
    struct msghdr message = {.msg_name = &server,
                             .msg_namelen = sizeof server,
                             .msg_iov = &body,
                             .msg_iovlen = 1,
                             .msg_control = control,
                             .msg_controllen = sizeof control};
    struct cmsghdr *header = CMSG_FIRSTHDR(&message);
    int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);

    *header = (struct cmsghdr){.cmsg_len = CMSG_LEN(sizeof descriptors),
                               .cmsg_level = SOL_SOCKET,
                               .cmsg_type = SCM_RIGHTS};
    memcpy(CMSG_DATA(header), descriptors, sizeof descriptors);

    bool sent = fd >= 0 && TEMP_FAILURE_RETRY(sendmsg(fd, &message, MSG_NOSIGNAL)) > 0;
    if (fd >= 0)
        close(fd);
    return sent;
}

/* False if there was no answer. *plan stays -1 if the module needs none. */
static bool receive_plan(int from, int *plan)
{
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof *plan)];
    char byte;
    struct iovec body = {&byte, 1};
    struct msghdr message = {.msg_iov = &body,
                             .msg_iovlen = 1,
                             .msg_control = control,
                             .msg_controllen = sizeof control};

    if (TEMP_FAILURE_RETRY(poll(&(struct pollfd){from, POLLIN}, 1, LONGEST_WAIT_MS)) != 1 ||
        recvmsg(from, &message, MSG_CMSG_CLOEXEC) != 1)
        return false;
    if (CMSG_FIRSTHDR(&message))
        memcpy(plan, CMSG_DATA(CMSG_FIRSTHDR(&message)), sizeof *plan);
    return !(message.msg_flags & MSG_CTRUNC);
}

static bool fetch_plan(const struct lap_plan_request *request, int file, int *plan)
{
    int pair[2];

    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair) < 0)
        return false;

    bool sent = send_request(request, pair[1], file);
    close(pair[1]);

    bool answered = sent && receive_plan(pair[0], plan);
    close(pair[0]);
    return answered;
}

static int apply(int fd, uintptr_t bias, bool is_loader)
{
    struct lap_applied *applied;
    struct stat file;
    void *plan =
        fstat(fd, &file) < 0 ? MAP_FAILED : mmap(NULL, file.st_size, PROT_READ, MAP_PRIVATE, fd, 0);

    if (plan == MAP_FAILED)
        return -errno;

    int status = lap_applied_load(plan, file.st_size, bias, &applied);
    munmap(plan, file.st_size);
    if (status < 0)
        return status;
    applied->is_loader = is_loader;
    return lap_applied_activate(applied);
}

static const char *explain(int error)
{
    switch (error) {
    case ESTALE:
        return "its code is not that of its file; a debugger may have a breakpoint in it";
    case ENOEXEC:
        return "the plan is for another release of lastlap";
    case ENOENT:
        return "a library that its hooks call is not loaded";
    case ENOTSUP:
        return "its hooks need calls to be moved, which the shadow stack forbids";
    case ENOMEM:
        return "there is no free memory within a jump's reach of it";
    case EACCES:
    case EPERM:
        return "this process may not make code writable";
    default:
        return lap_strerror(error);
    }
}

static void hook_module(const struct dl_phdr_info *info)
{
    struct lap_plan_request request = {LAP_PLAN_VERSION, .is_program = module_count == 1};
    int plan = -1;

    describe(info, &request);
    if (!request.is_program &&
        (!strchr(info->dlpi_name, '/') || strncmp(request.name, "liblastlap", 10) == 0))
        return;

    int file = open(request.is_program ? "/proc/self/exe" : info->dlpi_name, O_RDONLY | O_CLOEXEC);
    int status = file < 0 ? -errno : 0;
    if (file < 0) {
        lap_say("warning: %s gets no hooks: cannot open it: %s", request.name,
                lap_strerror(-status));
        return;
    }
    if (!fetch_plan(&request, file, &plan)) {
        lap_say(
            "warning: %s and what is loaded after it get no hooks: `lastlap run` does not answer",
            request.name);
        server.sun_path[0] = '\0';
    }
    close(file);
    if (plan < 0)
        return;
    status = apply(plan, info->dlpi_addr, request.loader_hook);
    close(plan);
    if (status < 0)
        lap_say("warning: %s gets no hooks: %s",
                request.loader_hook ? "a library that is opened later" : request.name,
                explain(-status));
}

static int visit(struct dl_phdr_info *info, size_t size, void *unused)
{
    (void)size, (void)unused;
    for (struct module *module = modules; module < modules + module_count; module++) {
        if (module->headers == info->dlpi_phdr && module->bias == info->dlpi_addr) {
            module->is_loaded = true;
            return 0;
        }
    }
    if (module_count < MOST_MODULES) {
        modules[module_count++] = (struct module){info->dlpi_phdr, info->dlpi_addr, true};
        if (server.sun_path[0])
            hook_module(info);
    }
    return 0;
}

static void forget_unloaded(void)
{
    for (size_t i = module_count; i-- > 0;) {
        if (modules[i].is_loaded)
            continue;
        LAP_APPLIED_FOR(applied)
        if (applied->bias == modules[i].bias)
            lap_applied_forget(applied);
        modules[i] = modules[--module_count];
    }
}

static void update_modules(void)
{
    int cancel_state;

    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
    while (!lap_agent_try_lock())
        usleep(100);
    for (size_t i = 0; i < module_count; i++)
        modules[i].is_loaded = false;
    dl_iterate_phdr(visit, NULL);
    forget_unloaded();
    lap_agent_unlock();
    pthread_setcancelstate(cancel_state, NULL);
}

static void on_loader_change(struct lap_hook *hook, const struct lap_hook_registers *registers)
{
    (void)hook, (void)registers;
    if (loader->r_state == RT_CONSISTENT)
        update_modules();
}

const struct lap_hook_handler lap_loader_handler = {on_loader_change};

/* glibc runs this even before its own constructor, and gives it what that would set. */
static void stand_in_for_libc(char **arguments, char **environment)
{
    if (environ)
        return;
    environ = environment;
    if (arguments[0])
        program_invocation_short_name =
            strrchr(arguments[0], '/') ? strrchr(arguments[0], '/') + 1 : arguments[0];
}

__attribute__((constructor)) static void start(int count, char **arguments, char **environment)
{
    int saved = errno;

    (void)count;
    stand_in_for_libc(arguments, environment);

    const char *path = secure_getenv(LAP_PLANS_VARIABLE);
    if (path) {
        LAP_FORMAT(server.sun_path, "%s", path);
        lap_inside_++;
        lap_hooks_()->preloaded();
        lap_agent_filter_faults();
        lap_start(&(struct lap_config){sizeof(struct lap_config), LAP_START_DEFERRED});
        update_modules();
        lap_inside_--;
    }
    errno = saved;
}
