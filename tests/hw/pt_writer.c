#include "hw/pt_writer.h"

#include "base/macros.h"

#include <err.h>
#include <intel-pt.h>
#include <inttypes.h>
#include <stdlib.h>

#define PACKET(writer, ...) put(writer, (struct pt_packet){__VA_ARGS__})

struct lap_x86_instruction pt_classify(uint64_t address, const uint8_t *code, size_t size)
{
    struct lap_x86_instruction instruction;

    if (!lap_x86_decode(64, address, code, size, &instruction)) {
        warnx("no instruction at 0x%" PRIx64, address);
        abort();
    }
    return instruction;
}

static void put(struct pt_writer *writer, struct pt_packet packet)
{
    uint8_t bytes[16];
    struct pt_config config = {.size = sizeof config, .begin = bytes, .end = bytes + sizeof bytes};
    struct pt_encoder *encoder = pt_alloc_encoder(&config);
    int size = pt_enc_next(encoder, &packet);

    pt_free_encoder(encoder);
    if (size < 0)
        errx(1, "cannot encode a packet: %s", pt_errstr(pt_errcode(size)));
    writer->since_psb += (size_t)size;
    writer->write(writer, bytes, (size_t)size);
}

static void flush_taken(struct pt_writer *writer)
{
    if (writer->taken_count)
        PACKET(writer, ppt_tnt_8, .payload.tnt = {writer->taken_count, writer->taken});
    writer->taken = writer->taken_count = 0;
}

static void put_taken(struct pt_writer *writer, bool taken)
{
    writer->taken = (uint8_t)(writer->taken << 1 | taken);
    if (++writer->taken_count == 6)
        flush_taken(writer);
}

static void put_address(struct pt_writer *writer, enum pt_packet_type type, uint64_t address)
{
    uint64_t changed = address ^ writer->last_address;
    enum pt_ip_compression compression = changed >> 32   ? pt_ipc_sext_48
                                         : changed >> 16 ? pt_ipc_update_32
                                                         : pt_ipc_update_16;

    flush_taken(writer);
    PACKET(writer, type, .payload.ip = {compression, address});
    writer->last_address = address;
}

static void put_time(struct pt_writer *writer)
{
    if (writer->tsc)
        PACKET(writer, ppt_tsc, .payload.tsc = {writer->tsc & ((UINT64_C(1) << 56) - 1)});
}

static void put_mode(struct pt_writer *writer)
{
    PACKET(writer, ppt_mode, .payload.mode = {pt_mol_exec, .bits.exec.csl = 1});
}

static void put_psb(struct pt_writer *writer, uint64_t address)
{
    flush_taken(writer);
    writer->since_psb = writer->last_address = writer->depth = 0;
    writer->synchronised = true;
    PACKET(writer, ppt_psb);
    put_time(writer);
    put_mode(writer);
    if (writer->enabled)
        put_address(writer, ppt_fup, address);
    PACKET(writer, ppt_psbend);
}

static void enable(struct pt_writer *writer, uint64_t address)
{
    if (writer->synchronised)
        put_time(writer);
    else
        put_psb(writer, address);
    put_mode(writer);
    put_address(writer, ppt_tip_pge, address);
    writer->enabled = true;
}

static void disable(struct pt_writer *writer)
{
    flush_taken(writer);
    PACKET(writer, ppt_tip_pgd, .payload.ip = {pt_ipc_suppressed});
    writer->enabled = false;
}

static void put_return(struct pt_writer *writer, uint64_t target)
{
    bool expected = false;

    if (writer->depth) {
        writer->depth--;
        expected = writer->returns[--writer->top % LAP_COUNT(writer->returns)] == target;
    }
    if (expected) {
        put_taken(writer, true);
        return;
    }
    put_address(writer, ppt_tip, target);
    /* perf pops its stack here and libipt does not, so no older call is safe to rely on. */
    writer->depth = 0;
}

void pt_writer_step(struct pt_writer *writer, uint64_t address,
                    const struct lap_x86_instruction *instruction, uint64_t next)
{
    uint64_t after = address + instruction->size;

    if (!writer->enabled)
        enable(writer, address);
    if (instruction->branch == LAP_BRANCH_NONE)
        return;
    if (instruction->branch == LAP_BRANCH_FAR) {
        disable(writer);
        return;
    }

    /* A call to the next instruction only reads the program counter; the hardware knows that. */
    if (instruction->branch == LAP_BRANCH_CALL && !(instruction->direct && next == after)) {
        writer->returns[writer->top++ % LAP_COUNT(writer->returns)] = after;
        writer->depth += writer->depth < LAP_COUNT(writer->returns);
    }
    if (instruction->branch == LAP_BRANCH_CONDITIONAL)
        put_taken(writer, next != after);
    else if (instruction->branch == LAP_BRANCH_RETURN)
        put_return(writer, next);
    else if (!instruction->direct)
        put_address(writer, ppt_tip, next);
    else
        return;
    if (writer->since_psb >= (writer->psb_period ? writer->psb_period : 2048))
        put_psb(writer, next);
}

void pt_writer_interrupt(struct pt_writer *writer, uint64_t address)
{
    if (!writer->enabled)
        return;
    put_address(writer, ppt_fup, address);
    disable(writer);
}

void pt_writer_switch_out(struct pt_writer *writer, uint64_t address)
{
    pt_writer_interrupt(writer, address);
    writer->synchronised = false;
}

void pt_writer_overflow(struct pt_writer *writer, uint64_t address)
{
    flush_taken(writer);
    PACKET(writer, ppt_ovf);
    writer->last_address = writer->depth = 0;
    put_address(writer, ppt_fup, address);
    writer->enabled = true;
}
