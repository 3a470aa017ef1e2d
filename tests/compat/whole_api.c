/*
 * Uses the whole interface of the first release, as C and as C++. Every later release must build
 * and run it as it is: add new uses elsewhere.
 */
#include <lastlap.h>

struct connection {
    int fd;
    char state;
};

static int ready(int status)
{
    return status == 0;
}

static void trace_all(const char *text, const struct connection *connection, size_t length)
{
    LAP_SPAN("span", LAP_U64("id", 1));
    LAP_BEGIN("pair");
    LAP_TRACE("values", LAP_U8("a", 1), LAP_U16("b", 2), LAP_U32("c", 3), LAP_U64("d", length),
              LAP_I8("e", -1), LAP_I16("f", -2), LAP_I32("g", connection->fd), LAP_I64("h", -4),
              LAP_F64("i", 0.5), LAP_BOOL("j", text), LAP_PTR("k", connection), LAP_STR("l", text),
              LAP_BYTES("m", text, length), LAP_REF("n", text, length), LAP_REF_STR("o", text),
              LAP_REF_AS("p", struct connection, connection));
    LAP_EXTRA("values", LAP_BACKTRACE("stack"));
    LAP_TRACE_BURST(
        "burst",
        LAP_REF_WITH("frame", text, length, LAP_FRESH | LAP_KEEP_HEAD | LAP_CHECK | LAP_ETHERNET),
        LAP_REF_WITH("long", text, length, LAP_KEEP_HEAD_OF(128)));
    LAP_NOTE("note");
    LAP_PRINTF("format", "%s has %zu of at most %d, %d and %d", text, length, LAP_MAX_STRING,
               LAP_MAX_BYTES, LAP_MAX_FRAMES);
    LAP_END("pair", LAP_I32("status", 0));
}

static int build_record(const char *text)
{
    struct lap_record *record;
    int done =
        ready(lap_record_open("event built: u8 a, i8 b, f64 c, str d, bytes e, ref f", &record)) &&
        ready(lap_record_add_uint(record, 1)) && ready(lap_record_add_int(record, -1)) &&
        ready(lap_record_add_double(record, 0.5)) && ready(lap_record_add_string(record, text)) &&
        ready(lap_record_add_bytes(record, text, 1)) &&
        ready(lap_record_add_ref(record, text, 1, 0)) && ready(lap_record_commit(record));

    lap_record_close(record);
    return done;
}

int main(void)
{
    static const char key[] = "key";
    static struct connection connection = {-3, 'o'};
    static struct lap_config config;

    config.size = sizeof config;
    config.flags =
        LAP_NO_HANDLER | LAP_MEMORY_ALWAYS | ((LAP_FRAME_POINTERS | LAP_NO_ENVIRONMENT) & 0);
    config.dir = config.arena_dir = config.events = config.extra = config.refs = config.slow = "";
    config.ring = config.ref_budget = config.quota = 1 << 20;
    config.slow_interval_ns = 1;
    if (!ready(lap_start(&config)) || !ready(lap_secret(key, sizeof key)))
        return 1;
    lap_heartbeat();
    trace_all("text", &connection, 4);
    trace_all("text", &connection, 4);
    if (!build_record("text") || !ready(lap_snapshot("whole")))
        return 1;
    return ready(lap_crash(6, NULL, NULL)) ? 0 : 1;
}
