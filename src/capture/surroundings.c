#include "capture/surroundings.h"

#include "base/macros.h"
#include "capture/perf/machine.h"
#include "os/procfs.h"
#include "os/threads.h"

#include <stdio.h>

/* Of each list, at least. */
#define KEPT_THROTTLINGS 600
#define KEPT_IDS 65536

static uint64_t number_after(const char *text, const char *key)
{
    const char *found = strstr(text, key);

    return found ? strtoull(found + strlen(key), NULL, 10) : 0;
}

/* The process's cgroup for the CPU controller, and in *mount where that is usually mounted. */
static struct lap_text find_cgroup(struct lap_text lines, const char **mount)
{
    struct lap_text unified = {0};

    *mount = "/sys/fs/cgroup";
    while (lines.size) {
        struct lap_text path = lap_text_split(&lines, "\n");

        lap_text_split(&path, ":");

        struct lap_text controllers = lap_text_split(&path, ":");
        if (!controllers.size)
            unified = path;
        while (controllers.size)
            if (lap_text_is(lap_text_split(&controllers, ","), "cpu")) {
                *mount = "/sys/fs/cgroup/cpu";
                return path;
            }
    }
    return unified;
}

/* The quota may be that of any cgroup above. */
static uint64_t read_throttled_ns(const char *mount, struct lap_text path)
{
    uint64_t ns = 0;
    char text[1024];

    for (size_t size = path.size + 1; size-- > 0;)
        if ((size == path.size ? size > 1 : path.start[size] == '/') &&
            lap_machine_read(text, sizeof text, "%s%.*s/cpu.stat", mount, (int)size, path.start))
            ns += number_after(text, "throttled_time ") +
                  1000 * number_after(text, "throttled_usec ");
    return ns;
}

#define KEEP(list, least, record)                                                                  \
    do {                                                                                           \
        if ((list)->count == 2 * (least)) {                                                        \
            memmove((list)->items, (list)->items + (least), (least) * sizeof(record));             \
            (list)->count = (least);                                                               \
        }                                                                                          \
        (void)LAP_VEC_PUSH(list, record);                                                          \
    } while (0)

void lap_surroundings_look(struct lap_surroundings *self, pid_t pid, int64_t now_ns)
{
    const char *mount;
    char lines[4096];

    if (!lap_procfs_read(pid, "cgroup", lines, sizeof lines))
        return;

    struct lap_text path = find_cgroup(lap_text_of(lines), &mount);
    if (!path.size)
        return;

    uint64_t key = lap_hash(path.start, path.size, 0), ns = read_throttled_ns(mount, path);
    struct lap_sample_record record = {
        LAP_SAMPLE_THROTTLED, self->looked_ns, pid,
        LAP_UNKNOWN,          LAP_UNKNOWN,     {now_ns, ns - self->throttled_ns}};
    if (key == self->cgroup_key && ns > self->throttled_ns)
        KEEP(&self->throttlings, KEPT_THROTTLINGS, record);
    self->cgroup_key = key;
    self->throttled_ns = ns;
    self->looked_ns = now_ns;
}

/* 0 unless the thread is in a pid namespace below ours. */
static uint64_t inner_id(pid_t tid)
{
    char status[4096];
    uint64_t id = 0;
    size_t count = 0;

    if (!lap_procfs_read(tid, "status", status, sizeof status))
        return 0;
    for (struct lap_text ids = lap_procfs_field(status, "NSpid"); ids.size;)
        count += lap_parse_uint(lap_text_split(&ids, " \t"), &id);
    return count > 1 ? id : 0;
}

void lap_surroundings_meet(struct lap_surroundings *self, pid_t pid)
{
    lap_id_list tids = {0};

    if (inner_id(pid))
        lap_threads_list(pid, &tids, NULL);
    LAP_VEC_FOR (tid, &tids) {
        struct lap_sample_record record = {LAP_SAMPLE_INNER_ID,   0, pid, *tid, LAP_UNKNOWN,
                                           {.ns = inner_id(*tid)}};

        if (record.sample.ns)
            KEEP(&self->ids, KEPT_IDS, record);
    }
    LAP_VEC_FREE(&tids);
}

void lap_surroundings_write(const struct lap_surroundings *self, pid_t pid, struct lap_out *out)
{
    struct lap_map written = {0};

    LAP_VEC_FOR (record, &self->throttlings)
        lap_sample_write(out, record);
    /* The newest first, since ids are reused. */
    for (size_t i = self->ids.count; i-- > 0;) {
        const struct lap_sample_record *record = &self->ids.items[i];

        if (record->pid == pid && !lap_map_get(&written, record->sample.ns) &&
            lap_map_put(&written, record->sample.ns, &written))
            lap_sample_write(out, record);
    }
    lap_map_free(&written);
}

void lap_surroundings_free(struct lap_surroundings *self)
{
    LAP_VEC_FREE(&self->ids);
    LAP_VEC_FREE(&self->throttlings);
}
