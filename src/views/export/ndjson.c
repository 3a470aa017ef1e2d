/*
 * Rows for query engines: FOLDER/date=DAY/program=NAME/DUMP.ndjson.zst.
 *
 * Every row has the same keys with the same types, whatever was traced. Fields differ from event to
 * event, so they are one string of JSON. docs/fleet.md is the contract.
 */
#include "analysis/signature.h"
#include "base/compress.h"
#include "base/destination.h"
#include "base/map.h"
#include "views/export/export.h"
#include "views/json.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/stat.h>

/* Of a partition's value, once escaped; a folder's name may have 255 bytes. */
#define MAX_VALUE 200

struct table {
    const struct lap_export *job;
    const struct lap_process *process; /* NULL for another tracer's trace. */
    char signature[17];
    struct lap_printer *printer;
    struct lap_out path, common, rows, fields;
    struct lap_destination file;
    struct lap_compressor compressor;
};

static void end_table(struct table *table)
{
    lap_compressor_close(&table->compressor);
    lap_destination_close(&table->file);
    lap_printer_close(table->printer);
    lap_out_close(&table->path);
    lap_out_close(&table->common);
    lap_out_close(&table->rows);
    lap_out_close(&table->fields);
}

/* The same for a dump and its pack, wherever they lie, so that exporting twice adds no rows. */
static uint64_t identify(const struct lap_process *process, const char *input)
{
    if (!process) {
        LAP_AUTO_FREE char *real = realpath(input, NULL);

        return lap_hash(real ? real : input, strlen(real ? real : input), 0);
    }

    int64_t numbers[] = {process->pid, process->start_ns, process->dump_ns};
    uint64_t hash = lap_hash(process->boot_id, strlen(process->boot_id), 0);
    hash = lap_hash(process->hostname, strlen(process->hostname), hash);
    return lap_hash(numbers, sizeof numbers, hash);
}

/* Makes the folder that the path names so far. */
static int make_folder(struct lap_out *path, struct lap_error *err)
{
    *lap_out_room(path, 1) = '\0';
    if (path->error)
        return lap_fail_memory(err);
    if (mkdir(path->data, 0700) < 0 && errno != EEXIST)
        return lap_fail_errno(err, path->data, "cannot create");
    return 0;
}

/* Escaped as Hive does it, which the engines undo. A traced name cannot leave the folder. */
static void put_partition(struct lap_out *path, const char *key, const char *value, size_t size)
{
    lap_out_format(path, "/%s=", key);

    size_t start = path->used;
    for (size_t i = 0; i < size && path->used - start < MAX_VALUE; i++) {
        if (isalnum((unsigned char)value[i]) || strchr("-_.", value[i]))
            lap_out_char(path, value[i]);
        else
            lap_out_format(path, "%%%02X", (unsigned char)value[i]);
    }
}

static int create_file(struct table *table, const char *folder, uint64_t id, int64_t wall_ns,
                       struct lap_error *err)
{
    const char *program =
        table->process && *table->process->program ? table->process->program : "unknown";

    lap_out_string(&table->path, folder);
    int status = make_folder(&table->path, err);
    if (status < 0)
        return status;

    table->fields.used = 0;
    lap_print_wall_time(&table->fields, wall_ns);
    put_partition(&table->path, "date", table->fields.data, strlen("YYYY-MM-DD"));
    status = make_folder(&table->path, err);
    if (status < 0)
        return status;

    put_partition(&table->path, "program", program, strlen(program));
    status = make_folder(&table->path, err);
    if (status < 0)
        return status;

    lap_out_format(&table->path, "/%016" PRIx64 ".ndjson.zst%c", id, '\0');
    status = table->path.error ? lap_fail_memory(err)
                               : lap_destination_open(&table->file, table->path.data, err);
    return status < 0 ? status : lap_compressor_open(&table->compressor, &table->file.out, err);
}

static int find_signature(struct table *table, struct lap_error *err)
{
    const struct lap_process *process = table->process;
    LAP_SCOPED(lap_stack_free) struct lap_stack stack = {0};
    LAP_SCOPED(lap_pool_free) struct lap_pool pool = {0};
    struct lap_signature signature;

    if (!process || !process->causes.count)
        return 0;

    int status = lap_signature_of(table->job->symbols, process, &pool, &stack, &signature, err);
    if (status < 0)
        return status;
    snprintf(table->signature, sizeof table->signature, "%016" PRIx64, signature.hash);
    return 0;
}

/* The start of every row: what holds for the whole dump. */
static void describe_dump(struct table *table, uint64_t id, const char *input)
{
    const struct lap_process *process = table->process;
    const struct lap_cause *cause = process && process->causes.count ? process->causes.items : NULL;
    struct lap_json json = {&table->common};

    lap_json_open(&json, NULL, '{');
    lap_json_uint(&json, "schema", 1);
    lap_json_hash(&json, "dump", id);
    lap_json_text(&json, "path", input);
    lap_json_text(&json, "host", process ? process->hostname : NULL);
    lap_json_text(&json, "cause", cause ? cause->name : NULL);
    lap_json_positive(&json, "signal", cause ? cause->signal : 0);
    lap_json_id(&json, "cause_tid", cause ? cause->tid : LAP_UNKNOWN);
    lap_json_text(&json, "signature", cause ? table->signature : NULL);
    table->fields.used = 0;
    lap_json_annotations(&(struct lap_json){&table->fields}, NULL, process);
    lap_out_json(lap_json_key(&json, "annotations"), table->fields.data, table->fields.used);
}

static void put_fields(struct table *table, struct lap_out *out, const struct lap_event *event,
                       struct lap_fields fields)
{
    table->fields.used = 0;
    lap_print_json_fields(table->printer, &table->fields, event, fields);
    lap_out_json(out, table->fields.data, table->fields.used);
}

static void put_row(struct table *table, const struct lap_event *event)
{
    const struct lap_process *process = table->process;
    struct lap_json json = {&table->rows, .needs_comma = true};
    int64_t wall_ns = 0;

    lap_out_bytes(json.out, table->common.data, table->common.used);
    if (lap_json_known(&json, "time", lap_wall_time_of(event, &wall_ns)))
        lap_json_wall_time(&json, "time", wall_ns);
    if (lap_json_known(&json, "time_ns", event->has_time))
        lap_json_int(&json, "time_ns", event->time_ns);
    if (lap_json_known(&json, "age_ns", process && event->has_time))
        lap_json_int(&json, "age_ns",
                     (int64_t)((uint64_t)process->dump_ns - (uint64_t)event->time_ns));
    lap_json_text(&json, "name", event->class->name);
    lap_json_text(&json, "kind", lap_export_kind(event));
    lap_json_id(&json, "pid", event->pid);
    lap_json_id(&json, "tid", event->tid);
    lap_json_text(&json, "comm", event->comm);
    lap_json_id(&json, "cpu", event->cpu);
    put_fields(table, lap_json_key(&json, "fields"), event, event->fields);
    put_fields(table, lap_json_key(&json, "extra"), event, event->extra);
    put_fields(table, lap_json_key(&json, "context"), event, event->context);
    lap_out_string(json.out, "}\n");
}

static struct lap_field text_field(const struct lap_field_class *class, const char *text)
{
    return (struct lap_field){class, .text = text, .count = (uint32_t)strlen(text)};
}

/* Damage becomes the rows that a recorded loss would be, so that one query finds both. */
static void put_damage(struct table *table)
{
    static const struct lap_field_class what = {"what", LAP_TYPE_STRING};
    static const struct lap_field_class count = {"count", LAP_TYPE_UINT};
    static const struct lap_field_class reason = {"reason", LAP_TYPE_STRING};
    static const struct lap_trace no_trace;
    static const struct lap_event_class lost = {"lastlap.lost", LAP_EVENT_LOSS, &no_trace};

    LAP_VEC_FOR (words, &table->job->losses->damage) {
        struct lap_field fields[] = {
            text_field(&what, "events"), {&count}, text_field(&reason, *words)};

        put_row(table,
                &(struct lap_event){&lost, .pid = LAP_UNKNOWN, .tid = LAP_UNKNOWN,
                                    .cpu = LAP_UNKNOWN, .fields = {fields, LAP_COUNT(fields)}});
    }
}

static void compress_rows(struct table *table)
{
    lap_compressor_write(&table->compressor, table->rows.data, table->rows.used);
    table->rows.used = 0;
}

static int64_t day_of(const struct lap_process *process, const struct lap_event *first)
{
    int64_t wall_ns;

    if (process)
        return lap_process_wall_ns(process, process->dump_ns);
    return first && lap_wall_time_of(first, &wall_ns) ? wall_ns : 0;
}

static int write_table(struct table *table, const char *input, const char *folder,
                       struct lap_error *err)
{
    struct lap_source *source = table->job->source;
    uint64_t id = identify(table->process, input);
    const struct lap_event *event = NULL;
    int more = source->next(source, &event, err);
    int status =
        more < 0 ? more
                 : create_file(table, folder, id, day_of(table->process, more ? event : NULL), err);

    if (status < 0)
        return status;
    describe_dump(table, id, input);
    for (; more > 0 && !table->file.out.error; more = source->next(source, &event, err)) {
        put_row(table, event);
        if (table->rows.used >= 1 << 17)
            compress_rows(table);
    }
    if (more < 0)
        return more;
    put_damage(table);
    compress_rows(table);
    lap_compressor_end_frame(&table->compressor);
    if (table->common.error || table->rows.error || table->fields.error)
        return lap_fail_memory(err);
    return lap_destination_publish(&table->file, err);
}

int lap_export_ndjson(const struct lap_export *job, const char *input, const char *folder,
                      struct lap_error *err)
{
    LAP_SCOPED(end_table) struct table table = {job};
    struct lap_print_options options = {.symbols = job->symbols};
    int status = lap_export_only_process(job, &table.process, err);

    if (status == 0)
        status = find_signature(&table, err);
    if (status < 0)
        return lap_fail_in(err, input, status);
    if (lap_out_open(&table.path, -1, err) < 0 || lap_out_open(&table.common, -1, err) < 0 ||
        lap_out_open(&table.rows, -1, err) < 0 || lap_out_open(&table.fields, -1, err) < 0 ||
        lap_printer_open(&options, &table.printer, err) < 0)
        return LAP_NO_MEMORY;
    return write_table(&table, input, folder, err);
}
