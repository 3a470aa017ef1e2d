#include "supervise/incident.h"

#include "arena/clock.h"
#include "arena/folders.h"
#include "base/macros.h"
#include "format/files.h"
#include "os/line.h"
#include "supervise/hold.h"
#include "supervise/live.h"

#include <errno.h>
#include <stdio.h>

#define HIDDEN_NAME ".lastlap-peers-"

enum {
    OPEN_S = 3,     /* After the first process's dump is finished. */
    WRITING_S = 40, /* After this, that dump is taken never to come. */
};

struct round {
    struct lap_incident *incident;
    LAP_VEC(struct lap_live *) processes;
    lap_task_list tasks; /* Of them all, in that order. */
    struct lap_dump_cause cause;
    struct lap_dump_settings settings;
};

static uint64_t from_now(uint64_t seconds)
{
    return lap_clock_ns(CLOCK_MONOTONIC) + seconds * LAP_NS_PER_S;
}

static void dump_each(void *context)
{
    struct round *round = context;
    const struct lap_proc_task *held = round->tasks.items;

    LAP_VEC_FOR (slot, &round->processes) {
        struct lap_live *live = *slot;
        struct lap_incident_peer peer = {live->pid};
        struct lap_dump_result result;
        struct lap_error err;

        for (size_t i = 0; held && i < live->tasks.count; i++)
            live->tasks.items[i] = *held++;
        if (lap_live_dump(live, &round->cause, 1, false, &round->settings, &result, &err) < 0) {
            lap_problem(round->settings.problems, LAP_WARNING, err.path, LAP_NO_OFFSET,
                        "the incident lacks process %d: %s", live->pid, err.message);
            continue;
        }
        LAP_FORMAT(peer.name, "%s", strrchr(result.path, '/') + 1);
        (void)LAP_VEC_PUSH(&round->incident->peers, peer);
    }
}

static bool gather_tasks(struct round *round)
{
    size_t total = 0;

    LAP_VEC_FOR (live, &round->processes)
        total += (*live)->tasks.count;
    round->tasks.items = calloc(total + 1, sizeof *round->tasks.items);
    LAP_VEC_FOR (live, &round->processes)
        for (size_t i = 0; round->tasks.items && i < (*live)->tasks.count; i++)
            round->tasks.items[round->tasks.count++] = (*live)->tasks.items[i];
    return round->tasks.items != NULL;
}

/* Once the processes have been let go. */
static void sync_peers(const struct lap_incident *incident)
{
    LAP_AUTO_CLOSE int folder = open(incident->peers_folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

    LAP_VEC_FOR (peer, &incident->peers) {
        LAP_AUTO_CLOSE int dump = openat(folder, peer->name, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

        if (dump >= 0)
            lap_dump_sync(dump);
    }
    fsync(folder);
}

static void dump_peers(struct lap_incident *incident, const char *reason, bool hold,
                       const lap_id_list *pids, const struct lap_dump_settings *settings)
{
    struct round round = {incident, .cause = {"peer", reason, -1}, .settings = *settings};

    round.settings.folder = incident->peers_folder;
    round.settings.quota = UINT64_MAX;
    round.settings.no_sync = true;
    LAP_VEC_FOR (pid, pids) {
        struct lap_live *live = NULL;

        if (*pid != incident->first && lap_live_open(*pid, &live, NULL) == 0 &&
            !LAP_VEC_PUSH(&round.processes, live))
            lap_live_close(live);
    }
    if (hold && gather_tasks(&round))
        lap_hold_tasks(&round.tasks, dump_each, &round);
    else
        dump_each(&round);
    LAP_VEC_FOR (live, &round.processes)
        lap_live_close(*live);
    LAP_VEC_FREE(&round.processes);
    free(round.tasks.items);
    if (!settings->no_sync)
        sync_peers(incident);
}

static void reset(struct lap_incident *incident, pid_t first, uint64_t open_s)
{
    incident->first = first;
    incident->begun_ns = from_now(0);
    incident->closes_ns = from_now(open_s);
    incident->dump[0] = '\0';
    incident->peers.count = 0;
}

static bool make_peers_folder(struct lap_incident *incident,
                              const struct lap_dump_settings *settings)
{
    char parent[LAP_MAX_PATH];

    lap_default_dump_dir(parent);
    LAP_FORMAT(incident->peers_folder, "%s/" HIDDEN_NAME "%012lx",
               settings->folder ? settings->folder : parent, lap_random() >> 16);

    int folder = lap_folder_open(incident->peers_folder);
    if (folder < 0)
        lap_problem(settings->problems, LAP_WARNING, incident->peers_folder, LAP_NO_OFFSET,
                    "--together cannot dump the other processes: %s", lap_folder_error(-folder));
    else
        close(folder);
    return folder >= 0;
}

static struct lap_incident_peer *peer_of(const struct lap_incident *incident, pid_t pid)
{
    LAP_VEC_FOR (peer, &incident->peers)
        if (peer->pid == pid)
            return peer;
    return NULL;
}

void lap_incident_begin(struct lap_incident *incident, pid_t first, const char *reason, bool hold,
                        const lap_id_list *pids, const struct lap_dump_settings *settings)
{
    struct lap_notice notice = {LAP_NOTICE_VERSION, LAP_NOTICE_INCIDENT, .crash = hold};
    struct lap_incident_notice content = {0};
    int ends[2];

    if (incident->closes_ns && hold && peer_of(incident, first))
        peer_of(incident, first)->is_failing = true;
    if (!incident->enabled || incident->closes_ns || !lap_group_lock(&incident->group))
        return;
    if (make_peers_folder(incident, settings) &&
        socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) == 0) {
        reset(incident, first, WRITING_S);
        LAP_FORMAT(content.reason, "%s", reason);
        LAP_FORMAT(content.folder, "%s", incident->peers_folder);
        memcpy(notice.content, &content, sizeof content);
        lap_group_tell(&incident->group, &notice, ends[1]);
        close(ends[1]);
        dump_peers(incident, reason, hold, pids, settings);
        lap_notice_await(ends[0], from_now(0) + LAP_TOGETHER_WAIT_MS * LAP_NS_PER_MS);
        close(ends[0]);
    }
    lap_group_unlock(&incident->group);
}

void lap_incident_join(struct lap_incident *incident, const struct lap_notice *notice,
                       const lap_id_list *pids, const struct lap_dump_settings *settings)
{
    /* One of our own may be open, and stays as it is. */
    struct lap_incident other = {0}, *joined = incident->closes_ns ? &other : incident;
    struct lap_incident_notice content;

    memcpy(&content, notice->content, sizeof content);
    content.reason[sizeof content.reason - 1] = content.folder[sizeof content.folder - 1] = '\0';
    /* If it has gone, the other supervisor has stopped waiting for us. */
    if (!incident->enabled || access(content.folder, W_OK) < 0)
        return;
    reset(joined, 0, OPEN_S);
    LAP_FORMAT(joined->peers_folder, "%s", content.folder);
    dump_peers(joined, content.reason, notice->crash, pids, settings);
    LAP_VEC_FREE(&other.peers);
}

bool lap_incident_has_peer(const struct lap_incident *incident, pid_t pid, uint64_t within_ns)
{
    return peer_of(incident, pid) &&
           (incident->closes_ns || from_now(0) - incident->begun_ns < within_ns);
}

static void sync_folder(const char *path)
{
    LAP_AUTO_CLOSE int folder = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

    fsync(folder);
}

static bool take_first(struct lap_incident *incident, const char *dump)
{
    char place[sizeof incident->peers_folder];

    LAP_FORMAT(place, "%s/" LAP_PEERS_FOLDER, dump);
    if (rename(incident->peers_folder, place) < 0)
        return false;
    sync_folder(dump);
    LAP_FORMAT(incident->peers_folder, "%s", place);
    LAP_FORMAT(incident->dump, "%s", dump);
    incident->closes_ns = from_now(OPEN_S);
    return true;
}

static bool take_later(struct lap_incident *incident, pid_t pid, const char *dump)
{
    const char *name = strrchr(dump, '/') + 1;
    struct lap_incident_peer *peer = peer_of(incident, pid), added = {pid};
    char place[sizeof incident->peers_folder + sizeof added.name];

    LAP_FORMAT(place, "%s/%s", incident->peers_folder, name);
    if (rename(dump, place) < 0)
        return false;
    sync_folder(incident->peers_folder);
    lap_say("%s has joined the incident of process %d", name, incident->first);
    /* Two dumps of one process would put its events on the timeline twice. */
    if (peer) {
        LAP_FORMAT(place, "%s/%s", incident->peers_folder, peer->name);
        lap_folder_remove(place);
    }
    LAP_FORMAT(added.name, "%s", name);
    if (peer)
        *peer = added;
    else
        (void)LAP_VEC_PUSH(&incident->peers, added);
    return true;
}

bool lap_incident_take_dump(struct lap_incident *incident, pid_t pid, const char *dump)
{
    if (!incident->closes_ns || !incident->first || !strchr(dump, '/'))
        return false;
    if (pid == incident->first)
        return !incident->dump[0] && take_first(incident, dump);
    return take_later(incident, pid, dump);
}

/* The first process's dump has failed, or is another user's, or lies on another file system. */
static const char *publish_alone(struct lap_incident *incident)
{
    const char *name = strrchr(incident->peers_folder, '/') + 1;

    LAP_FORMAT(incident->dump, "%.*sincident-%d-%s", (int)(name - incident->peers_folder),
               incident->peers_folder, incident->first, name + strlen(HIDDEN_NAME));
    if (rename(incident->peers_folder, incident->dump) < 0)
        return NULL;
    lap_say("the peers of process %d are in %s", incident->first, incident->dump);
    return incident->dump;
}

const char *lap_incident_close(struct lap_incident *incident, bool now)
{
    uint64_t closes_ns = incident->closes_ns;

    LAP_VEC_FOR (peer, &incident->peers)
        if (peer->is_failing && incident->first)
            closes_ns = incident->closes_ns + WRITING_S * LAP_NS_PER_S;
    if (!incident->closes_ns || (!now && from_now(0) < closes_ns))
        return NULL;
    incident->closes_ns = 0;
    if (!incident->first)
        return NULL;

    bool is_alone = rmdir(incident->peers_folder) == 0;
    return incident->dump[0] ? incident->dump : is_alone ? NULL : publish_alone(incident);
}

void lap_incident_free(struct lap_incident *incident)
{
    lap_group_leave(&incident->group);
    LAP_VEC_FREE(&incident->peers);
}
