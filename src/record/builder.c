/* Records built at run time: a description becomes a call site like any other. */
#include "base/macros.h"
#include "format/types.h"
#include "os/line.h"
#include "record/copies.h"

#include <errno.h>
#include <sys/mman.h>

enum {
    LONGEST_DESCRIPTION = 8192
};

struct lap_record {
    struct lap_site_ site;
    struct lap_site_field_ fields[LAP_MAX_FIELDS + 1];
    char names[LONGEST_DESCRIPTION + 1];
    size_t next;
    struct lap_value_ values[LAP_MAX_FIELDS];
    char copies[LAP_MAX_FIELDS][LAP_MAX_BYTES]; /* Touched only as far as it is used. */
};

static const char *const kinds[] = {
    [LAP_KIND_POINT_] = "event", [LAP_KIND_BURST_] = "burst", [LAP_KIND_NOTE_] = "note",
    [LAP_KIND_BEGIN_] = "begin", [LAP_KIND_END_] = "end",     [LAP_KIND_EXTRA_] = "extra",
};

static struct lap_text take_word(struct lap_text *text)
{
    struct lap_text word = lap_text_split(text, " \t\r\n");

    *text = lap_text_trim(*text);
    return word;
}

/* These give the number that the word stands for, or -1. */
static int event_kind_named(struct lap_text word)
{
    for (size_t i = 0; i < LAP_COUNT(kinds); i++)
        if (lap_text_is_keyword(word, kinds[i]))
            return (int)i;
    return -1;
}

static int field_kind_named(struct lap_text word)
{
    for (size_t i = 0; i < LAP_COUNT(lap_field_kinds); i++)
        if (lap_field_kinds[i].word && lap_text_is_keyword(word, lap_field_kinds[i].word))
            return (int)i;
    return -1;
}

/* The text lies in record->names, where what follows it has been parsed already. */
static const char *terminate(struct lap_text text)
{
    ((char *)text.start)[text.size] = '\0';
    return text.start;
}

/* Returns what is wrong, or NULL. */
static const char *parse(struct lap_record *record)
{
    struct lap_text head = lap_text_trim(lap_text_of(record->names)), rest = lap_text_of(NULL);
    const char *colon = memrchr(head.start, ':', head.size);

    /* A name may hold colons itself: the last one ends it, if fields or nothing follow. */
    if (colon && (!colon[1] || strpbrk(colon, " \t\r\n"))) {
        rest = lap_text_of(colon + 1);
        head.size = (size_t)(colon - head.start);
    }

    int kind = event_kind_named(take_word(&head));
    if (kind < 0 || !head.size)
        return "it must start with event, burst, note, begin, end or extra, and a name";
    record->site = (struct lap_site_){
        &lap_unregistered_, LAP_SITE_VERSION_, (uint16_t)kind, 0, terminate(head), "",
        record->fields};
    for (size_t count = 0; rest.size;) {
        struct lap_text field = lap_text_split(&rest, ",;");

        if (!field.size)
            continue;

        int type = field_kind_named(take_word(&field));
        if (type < 0 || !field.size)
            return "each field must be a type and a name, such as 'u64 id'";
        if (count == LAP_PROGRAM_FIELDS)
            return "it has more than 16 fields";
        record->fields[count++] = (struct lap_site_field_){type, terminate(field), ""};
    }
    return NULL;
}

int lap_record_open(const char *description, struct lap_record **out)
{
    struct lap_record *record = lap_map_private(sizeof *record);

    *out = NULL;
    if (!record)
        return -ENOMEM;
    description = description ? description : "";

    size_t length = LAP_FORMAT(record->names, "%s", description);
    const char *fault = description[length] ? "it is longer than 8,192 bytes" : parse(record);
    if (fault) {
        lap_say("bad record description '%.*s': %s", 200, description, fault);
        lap_record_close(record);
        return -EINVAL;
    }
    /* An interpreter's stack is never near that of the event that it appends to. */
    if (record->site.kind == LAP_KIND_EXTRA_)
        lap_owner()->watch(record->site.name);
    *out = record;
    return 0;
}

void lap_record_close(struct lap_record *record)
{
    if (record)
        lap_unmap(record, sizeof *record);
}

static int next_type(struct lap_record *record)
{
    while (record->fields[record->next].type == LAP_FIELD_BACKTRACE_)
        record->next++;
    return record->fields[record->next].type;
}

static int add(struct lap_record *record, bool fits, struct lap_value_ value)
{
    if (!fits) {
        record->next = 0;
        return -EINVAL;
    }
    record->values[record->next++] = value;
    return 0;
}

int lap_record_add_uint(struct lap_record *record, uint64_t value)
{
    int type = next_type(record);

    return add(record, type && type <= LAP_FIELD_PTR_ && type != LAP_FIELD_F64_,
               lap_integer_(type == LAP_FIELD_BOOL_ ? value != 0 : value));
}

int lap_record_add_int(struct lap_record *record, int64_t value)
{
    return lap_record_add_uint(record, (uint64_t)value);
}

int lap_record_add_double(struct lap_record *record, double value)
{
    return add(record, next_type(record) == LAP_FIELD_F64_, lap_real_(value));
}

int lap_record_add_string(struct lap_record *record, const char *text)
{
    int type = next_type(record);

    if (type == LAP_FIELD_STR_ && text) {
        lap_format(record->copies[record->next], LAP_MAX_STRING + 2, "%s", text);
        text = record->copies[record->next];
    }
    return add(record, type == LAP_FIELD_STR_ || type == LAP_FIELD_REF_STR_, lap_string_(text));
}

int lap_record_add_bytes(struct lap_record *record, const void *data, size_t size)
{
    bool fits = next_type(record) == LAP_FIELD_BYTES_;

    if (fits && data)
        data = memcpy(record->copies[record->next], data, LAP_MIN(size, LAP_MAX_BYTES));
    return add(record, fits, lap_memory_(data, size, 0));
}

int lap_record_add_ref(struct lap_record *record, const void *data, size_t size, uint32_t flags)
{
    return add(record, next_type(record) == LAP_FIELD_REF_, lap_memory_(data, size, flags));
}

__attribute__((noinline)) int lap_record_commit(struct lap_record *record)
{
    const struct lap_unwind_start caller = LAP_UNWIND_CALLER();
    bool complete = !next_type(record);

    record->next = 0;
    if (complete && lap_word_(&record->site))
        lap_owner()->emit(&record->site, record->values, caller.sp, &caller);
    return complete ? 0 : -EINVAL;
}
