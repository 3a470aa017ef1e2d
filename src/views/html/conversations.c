/* A conversation is what passed through one descriptor, from its opening to its closing. */
#include "timeline/recorded.h"
#include "views/html/writer.h"

struct conversation {
    bool is_open;
    int process;
    int64_t fd, first, last;
    uint64_t received, sent;
    char file[256];
};

const char *lap_html_io_kind(enum lap_recorded recorded)
{
    switch (recorded) {
    case LAP_RECORDED_INPUT:
    case LAP_RECORDED_PLAIN_INPUT:
        return "in";
    case LAP_RECORDED_OUTPUT:
    case LAP_RECORDED_PLAIN_OUTPUT:
        return "out";
    case LAP_RECORDED_OPEN:
    case LAP_RECORDED_ACCEPT:
    case LAP_RECORDED_CONNECT:
        return "open";
    case LAP_RECORDED_CLOSE:
        return "close";
    default:
        return NULL;
    }
}

static void end(struct lap_html_writer *writer, struct conversation *conversation)
{
    struct lap_json *json = &writer->tables[LAP_HTML_CONVERSATIONS].json;

    if (!conversation->is_open)
        return;
    lap_json_open(json, NULL, '{');
    lap_json_int(json, "process", conversation->process);
    lap_json_int(json, "fd", conversation->fd);
    lap_html_put_name(writer, json, "file", conversation->file);
    lap_json_int(json, "first", conversation->first);
    lap_json_int(json, "last", conversation->last);
    lap_json_uint(json, "received", conversation->received);
    lap_json_uint(json, "sent", conversation->sent);
    lap_json_close(json, '}');
    conversation->is_open = false;
}

static struct conversation *conversation_at(struct lap_html_writer *writer, int process, int64_t fd)
{
    uint64_t key = (uint64_t)(uint32_t)process << 32 | (uint32_t)fd;
    struct conversation *conversation = lap_map_get(&writer->conversations, key);

    if (conversation)
        return conversation;
    conversation = LAP_POOL_NEW(&writer->pool, struct conversation, 1);
    if (conversation && lap_map_put(&writer->conversations, key, conversation)) {
        conversation->is_open = false;
        return conversation;
    }
    writer->out_of_memory = true;
    return NULL;
}

void lap_html_see_io(struct lap_html_writer *writer, const struct lap_event *event)
{
    enum lap_recorded what = event->class->recorded;
    int64_t fd = lap_html_io_kind(what) ? lap_recorded_int(event, "fd") : -1;
    int process = writer->actor->lane->process;
    struct conversation *conversation = fd < 0 ? NULL : conversation_at(writer, process, fd);

    if (!conversation)
        return;

    /* A descriptor also changes its file by dup2(), and a datagram socket its peer. */
    struct lap_text file = lap_recorded_file(event);
    file.size = LAP_MIN(file.size, sizeof conversation->file - 1);
    if (conversation->is_open && (what == LAP_RECORDED_OPEN || what == LAP_RECORDED_ACCEPT ||
                                  !lap_text_is(file, conversation->file)))
        end(writer, conversation);
    if (!conversation->is_open) {
        *conversation = (struct conversation){true, process, fd, writer->event};
        memcpy(conversation->file, file.start, file.size);
    }

    uint64_t moved = (uint64_t)LAP_MAX(lap_recorded_int(event, "result"), 0);
    conversation->received += what == LAP_RECORDED_INPUT ? moved : 0;
    conversation->sent += what == LAP_RECORDED_OUTPUT ? moved : 0;
    conversation->last = writer->event;
    if (what == LAP_RECORDED_CLOSE)
        end(writer, conversation);
}

void lap_html_end_conversations(struct lap_html_writer *writer)
{
    LAP_MAP_FOR (slot, &writer->conversations)
        end(writer, slot->value);
}
