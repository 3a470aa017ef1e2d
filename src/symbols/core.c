/* Read through the cursor and not libelf, which refuses the notes of a core that was cut short. */
#include "symbols/core.h"

#include "base/cursor.h"
#include "base/macros.h"
#include "base/search.h"

#include <elf.h>
#include <inttypes.h>
#include <signal.h>

/* Offsets in struct elf_prstatus and elf_prpsinfo, which 64-bit processors share. */
enum {
    STATUS_SIGNAL = 12,
    STATUS_TID = 32,
    STATUS_REGISTERS = 112,
    INFO_UID = 16,
    INFO_PID = 24,
    INFO_NAME = 40,
};

static bool read_thread(struct lap_core *core, struct lap_cursor note)
{
    const struct lap_arch_info *arch = lap_arch_info(core->arch);
    struct lap_core_thread thread = {0};
    uint64_t words[LAP_MAX_PRSTATUS_WORDS];

    lap_cursor_seek(&note, STATUS_SIGNAL);
    int32_t signal = lap_cursor_u16(&note);
    lap_cursor_seek(&note, STATUS_TID);
    thread.tid = (int32_t)lap_cursor_u32(&note);
    lap_cursor_seek(&note, STATUS_REGISTERS);
    if (!lap_cursor_copy(&note, words, arch->prstatus_words * sizeof *words))
        return true;
    thread.known = lap_arch_from_prstatus(arch, words, thread.registers);
    /* gdb stops a running process with SIGSTOP, which ends nothing. */
    if (!core->threads.count && signal != SIGSTOP)
        core->signal = signal;
    return LAP_VEC_PUSH(&core->threads, thread);
}

static void read_process(struct lap_core *core, struct lap_cursor note)
{
    lap_cursor_seek(&note, INFO_UID);
    core->uid = lap_cursor_u32(&note);
    lap_cursor_seek(&note, INFO_PID);
    core->pid = (int32_t)lap_cursor_u32(&note);
    lap_cursor_seek(&note, INFO_NAME);
    lap_cursor_copy(&note, core->program, sizeof core->program - 1);
}

static void read_signal(struct lap_core *core, struct lap_cursor note)
{
    int32_t signal = (int32_t)lap_cursor_u32(&note);

    /* gdb writes one of these for every thread. */
    if (core->threads.count != 1 || signal != core->signal)
        return;
    lap_cursor_seek(&note, 8);
    core->code = (int32_t)lap_cursor_u32(&note);
    lap_cursor_seek(&note, 16);
    if (core->code > 0)
        core->address = lap_cursor_u64(&note);
    else
        core->sender = (int32_t)lap_cursor_u32(&note);
}

static bool read_mappings(struct lap_core *core, struct lap_cursor note)
{
    uint64_t count = lap_cursor_u64(&note), page = lap_cursor_u64(&note);
    struct lap_cursor ranges = lap_cursor_slice(&note, LAP_MIN(count, note.size) * 24);

    while (lap_cursor_left(&ranges)) {
        struct lap_core_mapping mapping;

        mapping.start = lap_cursor_u64(&ranges);
        mapping.end = lap_cursor_u64(&ranges);
        mapping.offset = lap_cursor_u64(&ranges) * page;
        mapping.path = lap_cursor_string(&note);
        if (!mapping.path)
            break;
        if (!LAP_VEC_PUSH(&core->mappings, mapping))
            return false;
    }
    return true;
}

static bool read_note(struct lap_core *core, uint32_t type, struct lap_cursor note)
{
    switch (type) {
    case NT_PRSTATUS:
        return read_thread(core, note);
    case NT_FILE:
        return read_mappings(core, note);
    case NT_PRPSINFO:
        read_process(core, note);
        return true;
    case NT_SIGINFO:
        read_signal(core, note);
        return true;
    case NT_AUXV:
        core->auxv = note.data;
        core->auxv_size = note.size;
        return true;
    default:
        return true;
    }
}

static bool read_notes(struct lap_core *core, struct lap_cursor notes)
{
    while (lap_cursor_left(&notes)) {
        uint64_t name_size = lap_cursor_u32(&notes), size = lap_cursor_u32(&notes);
        uint32_t type = lap_cursor_u32(&notes);
        const uint8_t *name = lap_cursor_take(&notes, LAP_ROUND_UP(name_size, 4));
        struct lap_cursor note = lap_cursor_slice(&notes, size);

        if (notes.overrun)
            break;
        if (name_size == 5 && memcmp(name, "CORE", 5) == 0 && !read_note(core, type, note))
            return false;
        lap_cursor_skip(&notes, -size % 4);
    }
    return true;
}

static int read_header(struct lap_cursor *file, Elf64_Ehdr *header, uint32_t *count,
                       struct lap_error *err)
{
    Elf64_Shdr first;

    if (!lap_cursor_copy(file, header, sizeof *header) ||
        memcmp(header->e_ident, ELFMAG, SELFMAG) != 0)
        return lap_fail(err, LAP_BAD_DATA, 0,
                        "not an ELF core file; a compressed one must be decompressed first");
    if (header->e_ident[EI_CLASS] != ELFCLASS64 || header->e_ident[EI_DATA] != ELFDATA2LSB ||
        lap_arch_of_elf(header->e_machine) == LAP_ARCH_UNKNOWN)
        return lap_fail(err, LAP_UNSUPPORTED, 0,
                        "only cores of " LAP_PROCESSOR_NAMES " can be read");
    if (header->e_type != ET_CORE)
        return lap_fail(err, LAP_BAD_DATA, 0, "an ELF file, but not a core file");
    if (header->e_phentsize != sizeof(Elf64_Phdr))
        return lap_fail(err, LAP_BAD_DATA, offsetof(Elf64_Ehdr, e_phentsize),
                        "program headers of %u bytes", header->e_phentsize);

    *count = header->e_phnum;
    if (*count == PN_XNUM) {
        /* The true count is at the end of the file; without that, the notes mark the last. */
        struct lap_cursor section = *file;

        lap_cursor_seek(&section, header->e_shoff);
        *count = lap_cursor_copy(&section, &first, sizeof first) ? first.sh_info : UINT32_MAX;
    }
    return 0;
}

static bool add_segment(struct lap_core *core, const Elf64_Phdr *header, struct lap_cursor bytes)
{
    uint64_t length = LAP_MIN(header->p_memsz, UINT64_MAX - header->p_vaddr);
    struct lap_core_segment segment = {
        .start = header->p_vaddr,
        .end = header->p_vaddr + length,
        .bytes = bytes.data,
        .size = LAP_MIN(bytes.size, length),
        .readable = header->p_flags & PF_R,
        .writable = header->p_flags & PF_W,
        .executable = header->p_flags & PF_X,
    };

    return !length || LAP_VEC_PUSH(&core->segments, segment);
}

static int compare_segments(const void *left, const void *right)
{
    const struct lap_core_segment *a = left, *b = right;

    return (a->start > b->start) - (a->start < b->start);
}

/* *wanted is the size that the file's headers call for. */
static int read_core(struct lap_core *core, uint64_t *wanted, struct lap_error *err)
{
    struct lap_cursor table = lap_cursor_over(core->file.data, core->file.size);
    uint64_t notes_start = UINT64_MAX, notes_read = 0;
    Elf64_Ehdr header;
    Elf64_Phdr entry;
    uint32_t count;
    int status = read_header(&table, &header, &count, err);

    if (status < 0)
        return status;
    core->arch = lap_arch_of_elf(header.e_machine);
    lap_cursor_seek(&table, header.e_phoff);
    for (uint32_t i = 0; i < count && (count != UINT32_MAX || table.position < notes_start); i++) {
        struct lap_cursor file = lap_cursor_over(core->file.data, core->file.size);

        if (!lap_cursor_copy(&table, &entry, sizeof entry))
            return lap_fail(err, LAP_TRUNCATED, table.size, "the file ends in its program headers");
        lap_cursor_seek(&file, entry.p_offset);

        struct lap_cursor bytes =
            lap_cursor_slice(&file, LAP_MIN(entry.p_filesz, lap_cursor_left(&file)));
        if (entry.p_filesz)
            *wanted = LAP_MAX(*wanted, entry.p_offset + entry.p_filesz);
        if (entry.p_type == PT_LOAD && !add_segment(core, &entry, bytes))
            return lap_fail_memory(err);
        if (entry.p_type != PT_NOTE)
            continue;
        notes_start = entry.p_offset;
        if ((notes_read += bytes.size) > core->file.size)
            return lap_fail(err, LAP_BAD_DATA, entry.p_offset, "its note segments overlap");
        if (!read_notes(core, bytes))
            return lap_fail_memory(err);
    }
    LAP_VEC_SORT(&core->segments, compare_segments);
    return 0;
}

int lap_core_open(const char *path, struct lap_problems *problems, struct lap_core **out,
                  struct lap_error *err)
{
    LAP_AUTO(lap_core_close) struct lap_core *core = calloc(1, sizeof *core);
    uint64_t wanted = 0;

    if (!core)
        return lap_fail_memory(err);

    int status = lap_file_map(path, &core->file, err);
    if (status == 0)
        status = read_core(core, &wanted, err);
    if (status < 0)
        return lap_fail_in(err, path, status);
    if (wanted > core->file.size)
        lap_problem(problems, LAP_DAMAGE, path, core->file.size,
                    "the core was cut short: %" PRIu64 " more bytes should follow",
                    wanted - core->file.size);
    *out = LAP_TAKE(core);
    return 0;
}

void lap_core_close(struct lap_core *core)
{
    if (!core)
        return;
    LAP_VEC_FREE(&core->threads);
    LAP_VEC_FREE(&core->segments);
    LAP_VEC_FREE(&core->mappings);
    lap_file_unmap(&core->file);
    free(core);
}

const struct lap_core_segment *lap_core_segment_at(const struct lap_core *core, uint64_t address)
{
    size_t low = LAP_PARTITION(i, core->segments.count, core->segments.items[i].start <= address);

    return low && address < core->segments.items[low - 1].end ? &core->segments.items[low - 1]
                                                              : NULL;
}

size_t lap_core_read(const struct lap_core *core, uint64_t address, void *out, size_t size)
{
    size_t done = 0;

    while (done < size) {
        const struct lap_core_segment *segment = lap_core_segment_at(core, address + done);
        uint64_t offset = segment ? address + done - segment->start : 0;

        if (!segment || offset >= segment->size)
            break;

        size_t piece = LAP_MIN(size - done, segment->size - offset);
        memcpy((uint8_t *)out + done, segment->bytes + offset, piece);
        done += piece;
    }
    return done;
}

uint64_t lap_core_auxv(const struct lap_core *core, uint64_t type)
{
    struct lap_cursor vector = lap_cursor_over(core->auxv, core->auxv_size);

    while (lap_cursor_left(&vector)) {
        uint64_t key = lap_cursor_u64(&vector), value = lap_cursor_u64(&vector);

        if (key == type)
            return value;
    }
    return 0;
}
