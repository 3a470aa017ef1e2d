#include "hw/recording.h"

#include "base/cursor.h"
#include "base/macros.h"
#include "hw/hw.h"
#include "hw/perf/format.h"

void lap_hw_recording_free(struct lap_hw_recording *recording)
{
    LAP_VEC_FOR (file, &recording->files)
        lap_file_unmap(file);
    LAP_VEC_FREE(&recording->files);
    LAP_VEC_FREE(&recording->etm_units);
    LAP_VEC_FREE(&recording->buffers);
    LAP_VEC_FREE(&recording->aux);
    LAP_VEC_FREE(&recording->switches);
    LAP_VEC_FREE(&recording->tasks);
    LAP_VEC_FREE(&recording->mappings);
    LAP_VEC_FREE(&recording->events);
    LAP_VEC_FREE(&recording->samples);
    lap_pool_free(&recording->pool);
    *recording = (struct lap_hw_recording){0};
}

static bool add_module(struct lap_hw_recording *recording, int32_t pid,
                       const struct lap_module *module)
{
    struct lap_hw_mapping mapping = {
        .time = (uint64_t)LAP_MAX(module->since_ns, 0),
        .pid = pid,
        .start = module->start,
        .size = module->end > module->start ? module->end - module->start : 0,
        .whole_file = true,
        .path = lap_pool_string(&recording->pool, module->path),
        .build_id_size = LAP_MIN(module->build_id_size, LAP_HW_BUILD_ID_MAX),
    };

    if (mapping.build_id_size)
        memcpy(mapping.build_id, module->build_id, mapping.build_id_size);
    return mapping.path && LAP_VEC_PUSH(&recording->mappings, mapping);
}

/* Adds a dump's modules and thread names, as copies. */
static int add_process(struct lap_hw_recording *recording, const struct lap_process *process,
                       struct lap_error *err)
{
    for (size_t i = 0; i < process->modules.count; i++)
        if (!add_module(recording, process->pid, &process->modules.items[i]))
            return lap_fail_memory(err);
    for (size_t i = 0; i < process->threads.count; i++) {
        const struct lap_thread *thread = &process->threads.items[i];
        struct lap_hw_task task = {
            .time = (uint64_t)LAP_MAX(process->dump_ns, 0),
            .kind = LAP_TASK_NAME,
            .pid = process->pid,
            .tid = thread->tid,
            .name = lap_pool_string(&recording->pool, thread->comm),
        };

        if (!task.name || !LAP_VEC_PUSH(&recording->tasks, task))
            return lap_fail_memory(err);
    }
    return 0;
}

int lap_hw_recording_join_dump(struct lap_hw_recording *recording, const struct lap_trace *dump,
                               struct lap_error *err)
{
    recording->clock.has_wall_time = dump->has_wall_time;
    recording->clock.wall_offset_ns = dump->wall_offset_ns;
    return dump->process ? add_process(recording, dump->process, err) : 0;
}

int lap_hw_recording_add_switches(struct lap_hw_recording *recording, int32_t cpu, const void *data,
                                  size_t size, struct lap_error *err)
{
    struct lap_cursor cursor = lap_cursor_over(data, size);

    while (lap_cursor_left(&cursor)) {
        size_t offset = cursor.position;
        struct perf_event_header header;

        lap_cursor_copy(&cursor, &header, sizeof header);
        if (!cursor.overrun && !header.type && !header.size)
            break; /* The unused end of a ring. */

        struct lap_cursor body = lap_cursor_slice(&cursor, (uint64_t)header.size - sizeof header);
        if (cursor.overrun)
            return lap_fail(err, LAP_BAD_DATA, offset, "a context-switch record is cut short");

        struct lap_hw_switch change = {.cpu = cpu};
        change.kind = header.misc & PERF_RECORD_MISC_SWITCH_OUT ? LAP_SWITCH_OUT : LAP_SWITCH_IN;
        if (header.type == PERF_RECORD_LOST) {
            change.kind = LAP_SWITCH_LOST;
            lap_cursor_skip(&body, 16);
        } else if (header.type == PERF_RECORD_SWITCH_CPU_WIDE) {
            lap_cursor_skip(&body, 4);
            change.next_tid = (int32_t)lap_cursor_u32(&body);
        } else if (header.type != PERF_RECORD_SWITCH) {
            continue;
        }
        change.pid = (int32_t)lap_cursor_u32(&body);
        change.tid = (int32_t)lap_cursor_u32(&body);
        change.time = lap_cursor_u64(&body);
        if (body.overrun)
            return lap_fail(err, LAP_BAD_DATA, offset, "a context switch lacks its thread or time");
        if (!LAP_VEC_PUSH(&recording->switches, change))
            return lap_fail_memory(err);
    }
    return 0;
}

void lap_hw_recording_release(const struct lap_hw_recording *recording, const uint8_t *data,
                              size_t size)
{
    for (size_t i = 0; i < recording->files.count; i++) {
        const struct lap_file *file = &recording->files.items[i];
        uintptr_t offset = (uintptr_t)data - (uintptr_t)file->data;

        if (offset < file->size) {
            lap_file_release(file, offset, size);
            return;
        }
    }
}
