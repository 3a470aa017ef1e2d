#include "supervise/plans.h"

#include "base/map.h"
#include "base/vec.h"
#include "build_features.h"
#include "os/line.h"
#include "probe/agent/plan.h"
#include "supervise/environment.h"
#include "supervise/inbox.h"

#include <fcntl.h>
#include <limits.h>
#include <sys/mman.h>
#include <sys/stat.h>

/* Each file is planned once, however many processes load it. */
struct answer {
    int plan; /* A sealed file, or -1. */
};

struct lap_plan_server {
    struct lap_inbox inbox;
    struct lap_hook_source *sources;
    struct lap_problems *problems;
    struct lap_symbols *symbols;
    struct lap_map answers; /* By a hash of the request and the file's identity. */
};

struct question {
    struct lap_plan_request request;
    struct ucred sender;
    int reply_to, file;
};

static int start(struct lap_plan_server *server, const struct lap_symbol_paths *paths,
                 struct lap_error *err)
{
    if (!LAP_HAVE_PROBE)
        return lap_fail(
            err, LAP_UNSUPPORTED, LAP_NO_OFFSET,
            "this build cannot patch code; that needs libzydis-dev and libcapstone-dev");

    int status = lap_symbols_open(paths, &server->symbols, err);
    if (status == 0)
        status = lap_inbox_open(&server->inbox, err);
    if (status == 0 && setenv(LAP_PLANS_VARIABLE, server->inbox.address.sun_path, 1) < 0)
        status = lap_fail_memory(err);
    return status < 0 ? status : lap_preload_agent(err);
}

int lap_plan_server_open(struct lap_hook_source *sources, const struct lap_symbol_paths *paths,
                         struct lap_problems *problems, struct lap_plan_server **out,
                         struct lap_error *err)
{
    struct lap_plan_server *server = sources ? malloc(sizeof *server) : NULL;

    *out = NULL;
    if (!server) {
        lap_hook_sources_close(sources);
        return sources ? lap_fail_memory(err) : 0;
    }
    *server = (struct lap_plan_server){.inbox.fd = -1, .sources = sources, .problems = problems};

    int status = start(server, paths, err);
    if (status < 0)
        lap_plan_server_close(server, false);
    else
        *out = server;
    return status;
}

int lap_plan_server_fd(const struct lap_plan_server *server)
{
    return server ? server->inbox.fd : -1;
}

void lap_plan_server_close(struct lap_plan_server *server, bool has_run)
{
    if (!server)
        return;
    if (has_run && !server->answers.count)
        lap_problem(server->problems, LAP_WARNING, NULL, LAP_NO_OFFSET,
                    "no hooks were placed: a static or set-user-ID program loads no agent");
    for (struct lap_hook_source *source = server->sources; source; source = source->next)
        if (has_run && server->answers.count && source->finish)
            source->finish(source, server->problems);
    lap_hook_sources_close(server->sources);
    LAP_MAP_FOR (slot, &server->answers) {
        lap_close_at_exit(&((struct answer *)slot->value)->plan);
        free(slot->value);
    }
    lap_map_free(&server->answers);
    lap_symbols_close(server->symbols);
    lap_inbox_close(&server->inbox);
    free(server);
}

static int seal(struct lap_plan_bytes plan, int *out, struct lap_error *err)
{
    LAP_AUTO_CLOSE int fd = memfd_create("lastlap plan", MFD_CLOEXEC | MFD_ALLOW_SEALING);

    if (fd < 0 || write(fd, plan.data, plan.size) != (ssize_t)plan.size ||
        fcntl(fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_WRITE | F_SEAL_SEAL) < 0)
        return lap_fail_errno(err, NULL, "cannot store the plan");
    *out = lap_take_fd(&fd);
    return 0;
}

static int make_plan(struct lap_plan_server *server, const struct question *question, int *out,
                     struct lap_error *err)
{
    const struct lap_plan_request *request = &question->request;
    char link[32], path[PATH_MAX] = "";
    struct lap_plan_bytes plan = {0};

    LAP_FORMAT(link, "/proc/self/fd/%d", question->file);
    if (readlink(link, path, sizeof path - 1) < 0)
        return lap_fail_errno(err, NULL, "cannot find its file");

    struct lap_patch_module module = {
        path, request->name, request->is_program,
        lap_symbols_find(server->symbols, path, request->build_id, request->build_id_size)};
    if (!module.binary)
        return lap_fail(err, LAP_UNSUPPORTED, LAP_NO_OFFSET,
                        "%s is gone, or has another build-id than what was loaded", path);

    int status = request->loader_hook
                     ? lap_plan_loader(module.binary, request->loader_hook, &plan, err)
                     : lap_plan_module(server->sources, &module, server->problems, &plan, err);
    if (status == 0 && ((const struct lap_plan_header *)plan.data)->mapping_size)
        status = seal(plan, out, err);
    free(plan.data);
    return status;
}

/* A plan holds some of the file's code, so the sender must have shown that it can read that. */
static int plan_for(struct lap_plan_server *server, const struct question *question)
{
    struct lap_error err;
    struct stat file;

    if ((fcntl(question->file, F_GETFL) & (O_ACCMODE | O_PATH)) != O_RDONLY ||
        fstat(question->file, &file) < 0)
        return -1;

    const uint64_t identity[] = {file.st_dev, file.st_ino, (uint64_t)file.st_ctim.tv_sec,
                                 (uint64_t)file.st_ctim.tv_nsec};
    uint64_t key = lap_hash(&question->request, offsetof(struct lap_plan_request, name), 0);
    key = lap_hash(question->request.name, strlen(question->request.name), key);
    key = lap_hash(identity, sizeof identity, key);

    struct answer *answer = lap_map_get(&server->answers, key);
    if (answer)
        return answer->plan;
    if (!(answer = malloc(sizeof *answer)) || !lap_map_put(&server->answers, key, answer)) {
        free(answer);
        return -1;
    }
    answer->plan = -1;
    if (make_plan(server, question, &answer->plan, &err) < 0)
        lap_problem(server->problems, LAP_WARNING, question->request.name, LAP_NO_OFFSET,
                    "it gets no hooks: %s", err.message);
    return answer->plan;
}

static void reply(int to, int plan)
{
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof plan)] = {0};
    struct iovec body = {&(char){0}, 1};
    struct msghdr message = {.msg_iov = &body, .msg_iovlen = 1};

    if (plan >= 0) {
        message.msg_control = control;
        message.msg_controllen = sizeof control;
        *CMSG_FIRSTHDR(&message) = (struct cmsghdr){
            .cmsg_len = CMSG_LEN(sizeof plan), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
        memcpy(CMSG_DATA(CMSG_FIRSTHDR(&message)), &plan, sizeof plan);
    }
    sendmsg(to, &message, MSG_NOSIGNAL | MSG_DONTWAIT);
}

/* The descriptors that it sets are to be closed even if it returns false. */
static bool take_question(const struct lap_plan_server *server, struct question *out)
{
    int descriptors[2] = {-1, -1};
    _Alignas(struct cmsghdr) char
        control[CMSG_SPACE(sizeof out->sender) + CMSG_SPACE(sizeof descriptors)];
    struct iovec body = {&out->request, sizeof out->request};
    struct msghdr message = {.msg_iov = &body,
                             .msg_iovlen = 1,
                             .msg_control = control,
                             .msg_controllen = sizeof control};
    ssize_t size = recvmsg(server->inbox.fd, &message, MSG_CMSG_CLOEXEC);

    for (struct cmsghdr *header = size < 0 ? NULL : CMSG_FIRSTHDR(&message); header;
         header = CMSG_NXTHDR(&message, header))
        if (header->cmsg_type == SCM_CREDENTIALS)
            memcpy(&out->sender, CMSG_DATA(header), sizeof out->sender);
        else if (header->cmsg_type == SCM_RIGHTS &&
                 header->cmsg_len <= CMSG_LEN(sizeof descriptors))
            memcpy(descriptors, CMSG_DATA(header), header->cmsg_len - CMSG_LEN(0));
    out->reply_to = descriptors[0];
    out->file = descriptors[1];
    out->request.name[sizeof out->request.name - 1] = '\0';
    return size == sizeof out->request && out->request.version == LAP_PLAN_VERSION &&
           out->request.build_id_size <= sizeof out->request.build_id && out->file >= 0 &&
           out->sender.pid && (out->sender.uid == getuid() || lap_is_descendant(out->sender.pid));
}

void lap_plan_server_answer(struct lap_plan_server *server)
{
    struct question question = {0};

    if (take_question(server, &question))
        reply(question.reply_to, plan_for(server, &question));
    lap_close_at_exit(&question.reply_to);
    lap_close_at_exit(&question.file);
}
