#include "hw/pt/query.h"
#include "views/hw/packets.h"

#include <inttypes.h>

#define LONGEST_PACKET 16

/* perf shows the padding after a packet as part of it, up to this size. */
#define PADDED_SIZE 8

LAP_DEFINE_AUTO(struct pt_packet_decoder, pt_pkt_free_decoder)

static void describe_taken(struct lap_out *out, const struct pt_packet_tnt *taken)
{
    lap_out_string(out, "TNT ");
    for (unsigned bit = taken->bit_size; bit--;)
        lap_out_char(out, taken->payload >> bit & 1 ? 'T' : 'N');
    lap_out_string(out, " (");
    lap_out_uint(out, taken->bit_size);
    lap_out_char(out, ')');
}

static void describe_value(struct lap_out *out, const char *name, uint64_t value)
{
    lap_out_string(out, name);
    lap_out_char(out, ' ');
    lap_out_address(out, value);
}

static void describe_address(struct lap_out *out, const char *name, const struct pt_packet_ip *ip)
{
    if (ip->ipc == pt_ipc_suppressed)
        lap_out_format(out, "%s no ip", name);
    else
        describe_value(out, name, ip->ip);
}

static void describe_mode(struct lap_out *out, const struct pt_packet_mode *mode,
                          const uint8_t *bytes)
{
    if (mode->leaf == pt_mol_tsx)
        lap_out_format(out, "MODE.TSX TXAbort:%u InTX:%u", mode->bits.tsx.abrt,
                       mode->bits.tsx.intx);
    else
        lap_out_format(out, "MODE.Exec IF:%u %u", bytes[1] >> 2 & 1,
                       mode->bits.exec.csl   ? 64
                       : mode->bits.exec.csd ? 32
                                             : 16);
}

/* The packet's bytes after its two of opcode. */
static uint64_t raw_payload(const struct pt_packet *packet, const uint8_t *bytes)
{
    uint64_t payload = 0;

    memcpy(&payload, bytes + 2, LAP_MIN(packet->size - 2U, sizeof payload));
    return payload;
}

static void describe_power(struct lap_out *out, const struct pt_packet *packet,
                           const uint8_t *bytes)
{
    uint64_t raw = raw_payload(packet, bytes);

    if (packet->type == ppt_exstop)
        lap_out_format(out, "EXSTOP IP:%u", packet->payload.exstop.ip);
    else if (packet->type == ppt_mwait)
        lap_out_format(out, "MWAIT 0x%" PRIx64 " Hints 0x%x Extensions 0x%x", raw, bytes[2],
                       bytes[6] & 3);
    else if (packet->type == ppt_pwre)
        lap_out_format(out, "PWRE 0x%" PRIx64 " HW:%u CState:%u Sub-CState:%u", raw, bytes[2] >> 7,
                       bytes[3] >> 4, bytes[3] & 15);
    else
        lap_out_format(out, "PWRX 0x%" PRIx64 " Last CState:%u Deepest CState:%u Wake Reason 0x%x",
                       raw, bytes[2] >> 4, bytes[2] & 15, bytes[3] & 15);
}

static void describe_new_packet(struct lap_out *out, const struct pt_packet *packet,
                                const uint8_t *bytes)
{
    uint64_t payload = 0;

    memcpy(&payload, bytes + 3, packet->size - 3U);
    if (bytes[0] == LAP_PT_TRIG)
        lap_out_format(out, "TRIG IP:%u MULT:%u TRBV 0x%x ICNT %" PRIu64, bytes[1] >> 7,
                       bytes[1] >> 5 & 1, bytes[2], payload);
    else if (bytes[1] == LAP_PT_CFE)
        lap_out_format(out, "CFE IP:%u Type 0x%02x Vector 0x%" PRIx64, bytes[2] >> 7,
                       bytes[2] & 0x1f, payload);
    else
        lap_out_format(out, "EVD Type 0x%02x Payload 0x%" PRIx64, bytes[2] & 0x3f, payload);
}

static void describe(struct lap_out *out, const struct pt_packet *packet, const uint8_t *bytes)
{
    static const char *const names[] = {
        [ppt_pad] = "PAD", [ppt_psb] = "PSB",         [ppt_psbend] = "PSBEND",
        [ppt_ovf] = "OVF", [ppt_stop] = "TraceSTOP",  [ppt_fup] = "FUP",
        [ppt_tip] = "TIP", [ppt_tip_pge] = "TIP.PGE", [ppt_tip_pgd] = "TIP.PGD",
    };
    const __typeof__(packet->payload) *payload = &packet->payload;

    switch (packet->type) {
    case ppt_tnt_8:
    case ppt_tnt_64:
        return describe_taken(out, &payload->tnt);
    case ppt_fup:
    case ppt_tip:
    case ppt_tip_pge:
    case ppt_tip_pgd:
        return describe_address(out, names[packet->type], &payload->ip);
    case ppt_mode:
        return describe_mode(out, &payload->mode, bytes);
    case ppt_pip:
        return lap_out_format(out, "PIP 0x%" PRIx64 " (NR=%u)", payload->pip.cr3 >> 5,
                              payload->pip.nr);
    case ppt_vmcs:
        return describe_value(out, "VMCS", payload->vmcs.base >> 12);
    case ppt_cbr:
        return describe_value(out, "CBR", raw_payload(packet, bytes));
    case ppt_tsc:
        return describe_value(out, "TSC", payload->tsc.tsc);
    case ppt_tma:
        return lap_out_format(out, "TMA CTC 0x%x FC 0x%x", payload->tma.ctc, payload->tma.fc);
    case ppt_mtc:
        return describe_value(out, "MTC", payload->mtc.ctc);
    case ppt_cyc:
        return describe_value(out, "CYC", payload->cyc.value);
    case ppt_mnt:
        return describe_value(out, "MNT", payload->mnt.payload);
    case ppt_ptw:
        return lap_out_format(out, "PTWRITE 0x%" PRIx64 " IP:%u", payload->ptw.payload,
                              payload->ptw.ip);
    case ppt_unknown:
        return describe_new_packet(out, packet, bytes);
    case ppt_exstop:
    case ppt_mwait:
    case ppt_pwre:
    case ppt_pwrx:
        return describe_power(out, packet, bytes);
    default:
        return lap_out_string(out, packet->type < LAP_COUNT(names) && names[packet->type]
                                       ? names[packet->type]
                                       : "Bad packet!");
    }
}

static void show_packet(struct lap_out *out, uint64_t index, const struct pt_packet *packet,
                        const uint8_t *bytes, size_t size)
{
    static const char blanks[3 * LONGEST_PACKET + 2] = {[0 ... 3 * LONGEST_PACKET] = ' '};

    lap_out_format(out, ".  %08" PRIx64 ": ", index);
    for (size_t i = 0; i < size; i++) {
        lap_out_char(out, ' ');
        lap_out_hex(out, bytes + i, 1);
    }
    lap_out_string(out, blanks + 3 * LAP_MIN(size, LONGEST_PACKET));
    describe(out, packet, bytes);
    lap_out_char(out, '\n');
}

int lap_pt_list_packets(const struct lap_hw_recording *recording,
                        const struct lap_hw_fragment *fragment, struct lap_out *out,
                        struct lap_packet_count *count, struct lap_error *err)
{
    struct pt_config config = lap_pt_config(recording, fragment->data, fragment->size);
    LAP_AUTO(pt_pkt_free_decoder) struct pt_packet_decoder *decoder = pt_pkt_alloc_decoder(&config);
    size_t psb = lap_pt_find_psb(fragment->data, fragment->size, 0), first_psb = psb;

    if (!decoder)
        return lap_fail_memory(err);
    for (size_t at = 0, size; at < fragment->size && !(out && out->error); at += size) {
        struct pt_packet packet;

        if (at > psb)
            psb = lap_pt_find_psb(fragment->data, fragment->size, at);
        pt_pkt_sync_set(decoder, at);

        /* What only looks like a packet must not swallow the next synchronisation point. */
        int status = (int)lap_pt_new_packet_size(fragment->data + at, fragment->size - at);
        if (status)
            packet = (struct pt_packet){ppt_unknown, (uint8_t)status};
        else
            status = pt_pkt_next(decoder, &packet, sizeof packet);
        if (status <= 0 || (at < psb && (size_t)status > psb - at)) {
            packet = (struct pt_packet){ppt_invalid, 1};

            /* A ring that has wrapped starts anywhere, and a full one ends anywhere. */
            bool expected =
                (at < first_psb && (recording->snapshot || fragment->flags & LAP_AUX_OVERWRITE)) ||
                (fragment->size - at < LONGEST_PACKET && fragment->flags & LAP_AUX_TRUNCATED);
            if (!expected)
                lap_packet_count_error(count, fragment->offset + at);
        }
        size = packet.size;
        while (packet.type != ppt_invalid && size < PADDED_SIZE && at + size < fragment->size &&
               !fragment->data[at + size])
            size++;
        count->packets++;
        if (out)
            show_packet(out, fragment->offset + at, &packet, fragment->data + at, size);
    }
    return 0;
}
