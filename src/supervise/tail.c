#include "supervise/tail.h"

#include "os/line.h"

#include <stdlib.h>

int lap_tail_open(struct lap_tail *tail, struct lap_live *live, struct lap_error *err)
{
    const char *temporary = getenv("TMPDIR");

    *tail = (struct lap_tail){live, calloc(1, sizeof *tail->progress)};
    if (!tail->progress)
        return lap_fail_memory(err);
    temporary = temporary && *temporary ? temporary : "/tmp";
    LAP_FORMAT(tail->folder, "%s/lastlap-tail-XXXXXX", temporary);
    if (mkdtemp(tail->folder))
        return 0;
    tail->folder[0] = '\0';
    return lap_fail_errno(err, temporary, "cannot make a temporary folder");
}

void lap_tail_close(struct lap_tail *tail)
{
    if (tail->folder[0])
        lap_folder_remove(tail->folder);
    lap_live_close(tail->live);
    free(tail->progress);
}

static bool is_same_arena(const struct lap_live *a, const struct lap_live *b)
{
    return a->identity.start.clock_ns == b->identity.start.clock_ns;
}

/* Through the descriptor that was opened at first, which a later process with its pid lacks. */
static bool is_alive(const struct lap_live *live)
{
    LAP_SCOPED(lap_scratch_free) struct lap_scratch scratch = {0};
    lap_task_list tasks = {0};

    lap_proc_tasks(live->proc, &scratch, &tasks);
    return tasks.count;
}

/* Without `running`, the arena's file is all that is left of what `live` describes. */
static int write_round(struct lap_tail *tail, bool running, struct lap_error *err)
{
    struct lap_live *live = tail->live;
    struct lap_dump_settings settings = {
        .folder = tail->folder, .quota = UINT64_MAX, .no_sync = true};
    struct lap_dump_request request = lap_live_request(live);

    request.memory = running ? request.memory : NULL;
    request.memory_denied &= running;
    request.running = running;
    request.causes = &(struct lap_dump_cause){"snapshot", "lastlap tail", -1};
    request.cause_count = 1;
    request.progress = tail->progress;
    return lap_write_dump(&request, geteuid(), &settings, &tail->round, err);
}

int lap_tail_next(struct lap_tail *tail, struct lap_error *err)
{
    LAP_AUTO(lap_live_close) struct lap_live *now = NULL;

    if (tail->round.path[0])
        lap_folder_remove(tail->round.path);
    /* Anew, for the libraries that it has opened since. */
    if (lap_live_open(tail->live->pid, &now, NULL) < 0)
        now = NULL;
    tail->has_ended = !is_alive(tail->live);

    bool running = now && !tail->has_ended && is_same_arena(now, tail->live);
    int status = running ? 0 : write_round(tail, false, err);
    if (!now || tail->has_ended)
        return status;
    if (!running)
        memset(tail->progress, 0, sizeof *tail->progress);
    lap_live_close(tail->live);
    tail->live = LAP_TAKE(now);
    return running ? write_round(tail, true, err) : status;
}
