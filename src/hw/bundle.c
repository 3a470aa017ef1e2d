#include "hw/bundle.h"

#include "base/macros.h"
#include "base/parse.h"

#include <ctype.h>
#include <json.h>
#include <stdio.h>

#define DEFAULT_KERNEL_ADDRESS 0xffffffff81000000U

/* The first fault is kept in `status`, so that an object is read whole and checked once. */
struct reader {
    struct lap_hw_recording *recording;
    struct lap_problems *problems;
    const char *folder;
    struct lap_error *err;
    int status;
    char place[96]; /* In the description: "processes[0].threads[1]." */
    int32_t pid;
};

enum presence {
    OPTIONAL,
    REQUIRED,
};

LAP_DEFINE_AUTO(struct json_object, json_object_put)
LAP_DEFINE_AUTO(struct json_tokener, json_tokener_free)

static void refuse(struct reader *reader, const char *key, const char *why)
{
    if (reader->status == 0)
        reader->status =
            lap_fail(reader->err, LAP_BAD_DATA, LAP_NO_OFFSET, "%s%s %s", reader->place, key, why);
}

static void check_memory(struct reader *reader, bool enough)
{
    if (!enough && reader->status == 0)
        reader->status = lap_fail_memory(reader->err);
}

/* LLDB writes null for what is unset. */
static struct json_object *member(struct reader *reader, struct json_object *object,
                                  const char *key, enum presence presence)
{
    struct json_object *value = NULL;

    json_object_object_get_ex(object, key, &value);
    if (!value && presence == REQUIRED)
        refuse(reader, key, "is missing");
    return value;
}

static const char *text_of(struct reader *reader, struct json_object *object, const char *key,
                           enum presence presence)
{
    struct json_object *value = member(reader, object, key, presence);

    if (json_object_is_type(value, json_type_string))
        return json_object_get_string(value);
    if (value)
        refuse(reader, key, "is not a string");
    return NULL;
}

/* An integer, or a string that holds one. */
static uint64_t number_of(struct reader *reader, struct json_object *object, const char *key,
                          uint64_t most)
{
    struct json_object *value = member(reader, object, key, REQUIRED);
    uint64_t number = 0;

    if (value &&
        (!lap_parse_uint(lap_text_of(json_object_get_string(value)), &number) || number > most)) {
        refuse(reader, key, "is not a whole number in its range");
        return 0;
    }
    return number;
}

static const char *path_of(struct reader *reader, struct json_object *object, const char *key,
                           enum presence presence)
{
    const char *name = text_of(reader, object, key, presence);

    if (!name)
        return NULL;

    const char *path =
        lap_pool_format(&reader->recording->pool, "%s%s", *name == '/' ? "" : reader->folder, name);
    check_memory(reader, path);
    return path;
}

typedef void object_reader(struct reader *reader, struct json_object *object);

static void descend(struct reader *reader, struct json_object *object, const char *name,
                    object_reader *read)
{
    size_t length = strlen(reader->place);

    if (!json_object_is_type(object, json_type_object)) {
        refuse(reader, name, "is not an object");
        return;
    }
    snprintf(reader->place + length, sizeof reader->place - length, "%s.", name);
    read(reader, object);
    reader->place[length] = '\0';
}

static void read_object(struct reader *reader, struct json_object *parent, const char *key,
                        object_reader *read)
{
    struct json_object *object = member(reader, parent, key, OPTIONAL);

    if (object)
        descend(reader, object, key, read);
}

static void read_list(struct reader *reader, struct json_object *parent, const char *key,
                      object_reader *read)
{
    struct json_object *list = member(reader, parent, key, OPTIONAL);
    char name[48];

    if (list && !json_object_is_type(list, json_type_array))
        refuse(reader, key, "is not a list");
    for (size_t i = 0; list && reader->status == 0 && i < json_object_array_length(list); i++) {
        snprintf(name, sizeof name, "%s[%zu]", key, i);
        descend(reader, json_object_array_get_idx(list, i), name, read);
    }
}

static void report_damage(struct reader *reader, const struct lap_error *problem)
{
    if (reader->problems)
        reader->problems->report(reader->problems, LAP_DAMAGE, problem);
}

static bool map_file(struct reader *reader, const char *path, struct lap_file *file)
{
    struct lap_error problem;

    if (!path || reader->status < 0)
        return false;
    if (lap_file_map(path, file, &problem) == 0)
        return true;
    report_damage(reader, &problem);
    return false;
}

static void add_buffer(struct reader *reader, const char *path, int32_t cpu, int32_t tid)
{
    struct lap_file file;

    if (!map_file(reader, path, &file))
        return;
    if (!LAP_VEC_PUSH(&reader->recording->files, file)) {
        lap_file_unmap(&file);
        check_memory(reader, false);
        return;
    }

    struct lap_hw_buffer buffer = {file.data, file.size, cpu, tid, .file_offset = LAP_NO_OFFSET};
    check_memory(reader, LAP_VEC_PUSH(&reader->recording->buffers, buffer));
}

static void read_thread(struct reader *reader, struct json_object *thread)
{
    struct lap_hw_task task = {
        .pid = reader->pid,
        .tid = (int32_t)number_of(reader, thread, "tid", INT32_MAX),
    };

    check_memory(reader, LAP_VEC_PUSH(&reader->recording->tasks, task));
    add_buffer(reader, path_of(reader, thread, "iptTrace", OPTIONAL), LAP_UNKNOWN, task.tid);
}

static void read_uuid(struct reader *reader, const char *text, struct lap_hw_mapping *mapping)
{
    size_t digits = 0;

    for (; *text; text++) {
        int digit = tolower((unsigned char)*text);

        if (digit == '-')
            continue;
        if (!isxdigit(digit) || digits == 2 * sizeof mapping->build_id)
            break;
        mapping->build_id[digits / 2] <<= 4;
        mapping->build_id[digits++ / 2] |= isdigit(digit) ? digit - '0' : digit - 'a' + 10;
    }
    if (*text || digits % 2)
        refuse(reader, "uuid", "is not a build-id in hexadecimal");
    /* For a file with no build-id LLDB makes up a checksum of four bytes. */
    mapping->build_id_size = digits == 8 ? 0 : digits / 2;
}

static void read_module(struct reader *reader, struct json_object *module)
{
    const char *path = text_of(reader, module, "systemPath", REQUIRED);
    const char *uuid = text_of(reader, module, "uuid", OPTIONAL);
    struct lap_hw_mapping mapping = {
        .pid = reader->pid,
        .start = number_of(reader, module, "loadAddress", UINT64_MAX),
        .whole_file = true,
        .path = lap_pool_string(&reader->recording->pool, path ? path : ""),
        .copy = path_of(reader, module, "file", OPTIONAL),
    };

    if (uuid)
        read_uuid(reader, uuid, &mapping);
    if (!mapping.copy)
        mapping.copy =
            path && *path != '/' ? path_of(reader, module, "systemPath", REQUIRED) : NULL;
    check_memory(reader, mapping.path && LAP_VEC_PUSH(&reader->recording->mappings, mapping));
}

static void read_process(struct reader *reader, struct json_object *process)
{
    reader->pid = (int32_t)number_of(reader, process, "pid", INT32_MAX);
    read_list(reader, process, "threads", read_thread);
    read_list(reader, process, "modules", read_module);
}

static void read_cpu(struct reader *reader, struct json_object *object)
{
    int32_t cpu = (int32_t)number_of(reader, object, "id", INT32_MAX);
    const char *switches = path_of(reader, object, "contextSwitchTrace", OPTIONAL);
    LAP_SCOPED(lap_file_unmap) struct lap_file file = {0};
    struct lap_error problem;

    add_buffer(reader, path_of(reader, object, "iptTrace", REQUIRED), cpu, LAP_UNKNOWN);
    if (!map_file(reader, switches, &file))
        return;

    int status =
        lap_hw_recording_add_switches(reader->recording, cpu, file.data, file.size, &problem);
    check_memory(reader, status != LAP_NO_MEMORY);
    if (lap_fail_in(&problem, switches, status) == LAP_BAD_DATA)
        report_damage(reader, &problem);
}

static void read_kernel(struct reader *reader, struct json_object *kernel)
{
    struct lap_hw_mapping mapping = {
        .pid = LAP_UNKNOWN,
        .start = DEFAULT_KERNEL_ADDRESS,
        .whole_file = true,
        .path = "[kernel.kallsyms]_text",
        .copy = path_of(reader, kernel, "file", REQUIRED),
    };

    if (member(reader, kernel, "loadAddress", OPTIONAL))
        mapping.start = number_of(reader, kernel, "loadAddress", UINT64_MAX);
    check_memory(reader, LAP_VEC_PUSH(&reader->recording->mappings, mapping));
}

static void read_cpu_info(struct reader *reader, struct json_object *info)
{
    const char *vendor = text_of(reader, info, "vendor", REQUIRED);

    reader->recording->pt = (struct lap_pt_cpu){
        .intel = vendor && strcmp(vendor, "GenuineIntel") == 0,
        .family = (uint16_t)number_of(reader, info, "family", UINT16_MAX),
        .model = (uint8_t)number_of(reader, info, "model", UINT8_MAX),
        .stepping = (uint8_t)number_of(reader, info, "stepping", UINT8_MAX),
    };
}

static void read_conversion(struct reader *reader, struct json_object *conversion)
{
    reader->recording->config |= LAP_PT_TSC;
    reader->recording->clock = (struct lap_hw_clock){
        .mult = (uint32_t)number_of(reader, conversion, "timeMult", UINT32_MAX),
        .shift = (uint16_t)number_of(reader, conversion, "timeShift", 63),
        .zero = number_of(reader, conversion, "timeZero", UINT64_MAX),
    };
}

static int parse(const char *text, size_t size, struct json_object **root, struct lap_error *err)
{
    LAP_AUTO(json_tokener_free) struct json_tokener *tokener = json_tokener_new();
    size_t mark = size >= 3 && memcmp(text, "\xef\xbb\xbf", 3) == 0 ? 3 : 0;

    if (size > LAP_BUNDLE_MAX_DESCRIPTION)
        return lap_fail(err, LAP_OVER_LIMIT, LAP_NO_OFFSET,
                        "a bundle's description may have at most %u MiB",
                        LAP_BUNDLE_MAX_DESCRIPTION >> 20);
    if (!tokener)
        return lap_fail_memory(err);
    if (size == mark)
        return lap_fail(err, LAP_TRUNCATED, size, "the description is empty");
    *root = json_tokener_parse_ex(tokener, text + mark, (int)(size - mark));

    enum json_tokener_error fault = json_tokener_get_error(tokener);
    if (fault == json_tokener_continue)
        return lap_fail(err, LAP_TRUNCATED, size, "the JSON ends too early");
    if (fault != json_tokener_success)
        return lap_fail(err, LAP_BAD_DATA, mark + json_tokener_get_parse_end(tokener),
                        "bad JSON: %s", json_tokener_error_desc(fault));
    return 0;
}

int lap_bundle_read(const char *text, size_t size, const char *folder,
                    struct lap_problems *problems, struct lap_hw_recording *recording,
                    struct lap_error *err)
{
    LAP_AUTO(json_object_put) struct json_object *root = NULL;
    struct reader reader = {recording, problems, folder, err, parse(text, size, &root, err)};
    const char *type = text_of(&reader, root, "type", REQUIRED);

    if (type && strcmp(type, LAP_BUNDLE_TYPE) != 0)
        refuse(&reader, "type", "is not \"" LAP_BUNDLE_TYPE "\"");
    recording->kind = LAP_HW_INTEL_PT;
    recording->snapshot = true;
    read_object(&reader, root, "cpuInfo", read_cpu_info);
    read_object(&reader, root, "tscPerfZeroConversion", read_conversion);
    read_object(&reader, root, "kernel", read_kernel);
    read_list(&reader, root, "processes", read_process);
    read_list(&reader, root, "cpus", read_cpu);
    return reader.status;
}
