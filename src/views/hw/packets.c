#include "views/hw/packets.h"

#include "build_features.h"
#include "hw/decoder.h"
#include "views/hw/ids.h"

#include <inttypes.h>

struct lister {
    const struct lap_hw_recording *recording;
    const struct lap_packet_options *options;
    struct lap_out *out;
    struct lap_packet_count count; /* Of the present fragment. */
    struct lap_etm_lister *etm;
};

static void lister_free(struct lister *lister)
{
#if LAP_HAVE_CORESIGHT
    lap_etm_lister_close(lister->etm);
#else
    (void)lister;
#endif
}

static int list_packets(struct lister *lister, const struct lap_hw_fragment *fragment,
                        struct lap_out *out, struct lap_error *err)
{
    const struct lap_hw_recording *recording = lister->recording;

    (void)fragment, (void)out;
#if LAP_HAVE_CORESIGHT
    if (recording->kind == LAP_HW_CORESIGHT)
        return lap_etm_list_packets(&lister->etm, recording, fragment, out, &lister->count, err);
#endif
#if LAP_HAVE_INTEL_PT
    if (recording->kind == LAP_HW_INTEL_PT)
        return lap_pt_list_packets(recording, fragment, out, &lister->count, err);
#endif
    return lap_fail_no_decoder(err, recording->kind);
}

static const char *protocol(const struct lap_hw_recording *recording, bool json)
{
    if (recording->kind == LAP_HW_INTEL_PT)
        return json ? "intel-pt" : "Intel Processor";
    if (recording->etm_units.count && recording->etm_units.items[0].ete)
        return json ? "ete" : "CoreSight ETE";
    return json ? "etmv4" : "CoreSight ETMV4I";
}

static void show_owner(struct lap_out *out, int32_t cpu, int32_t tid)
{
    if (cpu != LAP_UNKNOWN)
        lap_out_format(out, ", cpu %d", cpu);
    if (tid != LAP_UNKNOWN)
        lap_out_format(out, ", tid %d", tid);
}

static void show_buffer(struct lap_out *out, const struct lap_hw_buffer *buffer)
{
    lap_out_format(out, "Buffer of 0x%zx bytes at stream offset 0x%" PRIx64, buffer->size,
                   buffer->offset);
    show_owner(out, buffer->cpu, buffer->tid);
    if (buffer->file_offset != LAP_NO_OFFSET)
        lap_out_format(out, " (AUXTRACE record at 0x%" PRIx64 ")", buffer->file_offset);
    lap_out_string(out, "\n\n");
}

static void show_heading(const struct lister *lister, const struct lap_hw_fragment *fragment)
{
    struct lap_out *out = lister->out;

    if (fragment->aux) {
        lap_out_format(out, "AUX record at 0x%" PRIx64 ": stream offset 0x%" PRIx64,
                       fragment->aux->file_offset, fragment->offset);
        show_owner(out, fragment->aux->cpu, fragment->aux->tid);
        lap_out_format(out, "%s%s%s%s\n", fragment->flags & LAP_AUX_TRUNCATED ? ", truncated" : "",
                       fragment->flags & LAP_AUX_OVERWRITE ? ", snapshot" : "",
                       fragment->flags & LAP_AUX_PARTIAL ? ", partial" : "",
                       fragment->flags & LAP_AUX_RAW ? ", raw" : "");
    }
    lap_out_format(out, ". ... %s Trace data: size 0x%zx bytes\n",
                   protocol(lister->recording, false), fragment->size);
}

static const char *truth(bool value)
{
    return value ? "true" : "false";
}

static void show_summary(const struct lister *lister, const struct lap_hw_fragment *fragment)
{
    const struct lap_hw_recording *recording = lister->recording;
    struct lap_out *out = lister->out;

    lap_out_format(out, "{\"protocol\":\"%s\",\"buffer\":%td", protocol(recording, true),
                   fragment->buffer - recording->buffers.items);
    lap_hw_json_id(out, ",\"cpu\":", lap_hw_fragment_cpu(fragment));
    lap_hw_json_id(out, ",\"tid\":", fragment->aux ? fragment->aux->tid : fragment->buffer->tid);
    lap_out_format(out,
                   ",\"offset\":%" PRIu64 ",\"size\":%zu,\"packets\":%" PRIu64
                   ",\"errors\":%" PRIu64 ",\"truncated\":%s,\"snapshot\":%s,\"raw\":%s}\n",
                   fragment->offset, fragment->size, lister->count.packets, lister->count.errors,
                   truth(fragment->flags & LAP_AUX_TRUNCATED),
                   truth(fragment->flags & LAP_AUX_OVERWRITE || recording->snapshot),
                   truth(fragment->flags & LAP_AUX_RAW));
}

static int show_fragment(struct lister *lister, const struct lap_hw_fragment *fragment,
                         struct lap_error *err)
{
    const struct lap_hw_recording *recording = lister->recording;
    bool json = lister->options->json;

    lister->count = (struct lap_packet_count){0};
    if (!json)
        show_heading(lister, fragment);

    int status = list_packets(lister, fragment, json ? NULL : lister->out, err);
    if (status < 0)
        return status;
    if (json)
        show_summary(lister, fragment);
    else
        lap_out_char(lister->out, '\n');
    lap_hw_recording_release(recording, fragment->data, fragment->size);
    if (lister->count.errors)
        lap_problem(lister->options->problems, LAP_DAMAGE, recording->path,
                    fragment->buffer->file_offset,
                    "bad packets in this buffer: %" PRIu64 ", the first at index %" PRIu64,
                    lister->count.errors, lister->count.first_error);
    return 0;
}

int lap_hw_show_packets(const struct lap_hw_recording *recording,
                        const struct lap_packet_options *options, struct lap_out *out,
                        struct lap_error *err)
{
    LAP_SCOPED(lap_hw_fragments_free) lap_hw_fragments fragments = {0};
    LAP_SCOPED(lister_free) struct lister lister = {recording, options, out};
    int status = options->no_split ? lap_hw_leave_whole(recording, &fragments, err)
                                   : lap_hw_split(recording, options->problems, &fragments, err);

    for (size_t i = 0; i < fragments.count && status == 0 && !out->error; i++) {
        const struct lap_hw_fragment *fragment = &fragments.items[i];

        if (!options->json && (i == 0 || fragment[-1].buffer != fragment->buffer))
            show_buffer(out, fragment->buffer);
        status = show_fragment(&lister, fragment, err);
    }
    return lap_fail_in(err, recording->path, status);
}
