#include "dpdk/options.h"

#include "dpdk/filter.h"
#include "os/line.h"

static const char *apply_filter(struct lap_text expression, struct lap_dpdk_settings *out)
{
    static char fault[LAP_FILTER_FAULT_SIZE];

    /* Quotes within the option's own are no part of the expression. */
    if (expression.size > 1 && (*expression.start == '"' || *expression.start == '\'') &&
        expression.start[expression.size - 1] == *expression.start)
        expression = lap_text_trim((struct lap_text){expression.start + 1, expression.size - 2});
    if (!expression.size || expression.size >= sizeof out->filter)
        return "it takes a pcap expression of up to 4095 bytes";
    if (out->options.filter)
        return "there is one filter already; join the two with 'or'";
    if (!lap_packet_filter_get(expression, fault))
        return fault;
    LAP_FORMAT(out->filter, "%.*s", LAP_TEXT_ARGS(expression));
    out->options.filter = out->filter;
    return NULL;
}

/* Returns what is wrong with it, or NULL. */
static const char *apply_option(struct lap_text value, struct lap_dpdk_settings *out)
{
    struct lap_dpdk_options *options = &out->options;
    struct lap_text name = lap_text_split(&value, "=");
    uint64_t number = 0;

    value = lap_text_trim(value);
    if (lap_text_is_keyword(name, "reference-only") && !value.size) {
        options->flags |= LAP_DPDK_REFERENCE_ONLY;
        options->head = 0;
    } else if (lap_text_is_keyword(name, "head")) {
        if (!lap_parse_size(value, &number) || number > 4080)
            return "a head is 0 to 4080 bytes";
        options->flags = LAP_DPDK_UNLESS_CHOSEN_ | (number ? 0 : LAP_DPDK_REFERENCE_ONLY);
        options->head = (uint32_t)number;
    } else if (lap_text_is_keyword(name, "retain")) {
        if (!lap_parse_size(value, &number) || number > UINT32_MAX)
            return "it takes a number of packets";
        options->retain = (uint32_t)number;
    } else if (lap_text_is_keyword(name, "trace") && value.size) {
        out->trace_globs = value;
    } else if (lap_text_is_keyword(name, "filter")) {
        return apply_filter(value, out);
    } else if (lap_text_is_keyword(name, "sample")) {
        if (!lap_parse_uint(value, &number) || !number || number > UINT32_MAX)
            return "it takes a number N, to keep one packet in N";
        options->sample = (uint32_t)number;
    } else {
        return "the options are head=BYTES, reference-only, retain=PACKETS, filter=EXPRESSION, "
               "sample=N and trace=GLOB|none";
    }
    return NULL;
}

void lap_dpdk_settings_read(const char *text, struct lap_dpdk_settings *out)
{
    *out = (struct lap_dpdk_settings){{sizeof out->options, LAP_DPDK_UNLESS_CHOSEN_}};
    for (struct lap_text rest = lap_text_of(text); rest.size;) {
        struct lap_text option = lap_text_split(&rest, ",;");
        const char *fault = option.size ? apply_option(option, out) : NULL;

        if (fault)
            lap_say("LASTLAP_DPDK: '%.*s' is ignored: %s", LAP_TEXT_ARGS(option), fault);
    }
}

/* The first release only warned of the other options, so commands that have bad ones still run. */
const char *lap_dpdk_check_options_(const char *text)
{
    static char message[2 * LAP_FILTER_FAULT_SIZE];
    struct lap_dpdk_settings settings = {0};

    for (struct lap_text rest = lap_text_of(text); rest.size;) {
        struct lap_text option = lap_text_split(&rest, ",;"), value = option;
        struct lap_text name = lap_text_split(&value, "=");
        const char *fault =
            lap_text_is_keyword(name, "filter") || lap_text_is_keyword(name, "sample")
                ? apply_option(option, &settings)
                : NULL;

        if (fault) {
            LAP_FORMAT(message, "'%.*s': %s", (int)(option.size < 200 ? option.size : 200),
                       option.start, fault);
            return message;
        }
    }
    return NULL;
}
