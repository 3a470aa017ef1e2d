/* What a family does around each dump: the incident that it begins or joins, and the hook. */
#include "os/line.h"
#include "supervise/family.h"

static lap_id_list list_pids(const struct lap_family *family)
{
    lap_id_list pids = {0};

    LAP_VEC_FOR (member, &family->members)
        (void)LAP_VEC_PUSH(&pids, member->pid);
    return pids;
}

void lap_family_begin_incident(struct lap_family *family, pid_t pid, const char *what, bool hold)
{
    if (!family->incident.enabled)
        return;

    lap_id_list pids = list_pids(family);
    char reason[64];
    LAP_FORMAT(reason, "process %d %s", pid, what);
    lap_family_close_incident(family, false);
    lap_incident_begin(&family->incident, pid, reason, hold, &pids, &family->settings);
    LAP_VEC_FREE(&pids);
}

void lap_family_join_incident(struct lap_family *family, const struct lap_notice *notice)
{
    lap_id_list pids = list_pids(family);

    lap_incident_join(&family->incident, notice, &pids, &family->settings);
    LAP_VEC_FREE(&pids);
}

static void give_to_hook(struct lap_family *family, const char *dump)
{
    char *copy = family->hook && lap_keeper_is_waiting(family->keeper) ? strdup(dump) : NULL;

    if (copy && LAP_VEC_PUSH(&family->unfinished, copy))
        return;
    free(copy);
    lap_dump_hook_run(family->hook, dump);
}

void lap_family_close_incident(struct lap_family *family, bool now)
{
    const char *path = lap_incident_close(&family->incident, now);

    if (path)
        give_to_hook(family, path);
    if (lap_keeper_is_waiting(family->keeper))
        return;
    LAP_VEC_FOR (dump, &family->unfinished) {
        lap_dump_hook_run(family->hook, *dump);
        free(*dump);
    }
    family->unfinished.count = 0;
}

void lap_family_publish(struct lap_family *family, pid_t pid, const char *dump, bool is_ours,
                        bool survives)
{
    family->has_dumped = true;
    /* A dump that its process survives is no consequence of another's failure. */
    if (is_ours && (!survives || pid == family->incident.first) &&
        lap_incident_take_dump(&family->incident, pid, dump))
        return;
    if (pid == family->incident.first && !family->incident.dump[0])
        lap_family_close_incident(family, true);
    give_to_hook(family, dump);
}
