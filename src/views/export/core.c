/*
 * A dump as an ELF core, laid out as Linux does it. There is a segment for each run of captured
 * bytes and no padding, so that a debugger fails to read what is missing and does not show zeros.
 */
#include "views/export/core_modules.h"

#include <elf.h>
#include <stdio.h>

/* The note, under the name "LASTLAP", that lists the losses as lines of text. */
#define NT_LASTLAP_LOSSES 0x4c4f5354

/* The kernel's elf_prstatus up to its registers, elf_prpsinfo and siginfo, on both machines. */
struct status_note {
    int32_t signal, code, error;
    int16_t current_signal, padding;
    uint64_t pending, held;
    int32_t tid, parent, group, session;
    uint64_t times[8];
};

struct process_note {
    char state, state_name, zombie, nice, padding[4];
    uint64_t flags;
    int32_t uid, gid, pid, parent, group, session;
    char name[16], arguments[80];
};

struct signal_note {
    int32_t signal, error, code, padding;
    uint64_t address_or_sender;
    char rest[104];
};

struct core {
    const struct lap_export *job;
    const struct lap_process *process;
    struct lap_saved_memory memory;
    struct lap_out notes, auxv, files;
};

static void end_core(struct core *core)
{
    lap_saved_memory_free(&core->memory);
    lap_out_close(&core->notes);
    lap_out_close(&core->auxv);
    lap_out_close(&core->files);
}

static void put_note(struct lap_out *out, const char *name, uint32_t type, const void *data,
                     size_t size)
{
    Elf64_Nhdr header = {(uint32_t)strlen(name) + 1, (uint32_t)size, type};

    lap_out_bytes(out, &header, sizeof header);
    lap_out_bytes(out, name, header.n_namesz);
    lap_out_bytes(out, "\0\0\0", -header.n_namesz & 3);
    lap_out_bytes(out, data, size);
    lap_out_bytes(out, "\0\0\0", -size & 3);
}

/* A core cannot say that a register is unknown; such a one is zero. Returns how many there are. */
static size_t order_registers(const struct lap_arch_info *arch, const struct lap_thread *thread,
                              uint64_t *out)
{
    for (unsigned i = 0; i < arch->register_count; i++)
        if (thread->known >> i & 1)
            out[arch->registers[i].prstatus] = thread->registers[i];
    out[arch->prstatus_mark.offset / sizeof *out] |= arch->prstatus_mark.value;
    return arch->prstatus_words;
}

static void put_thread(struct core *core, const struct lap_thread *thread)
{
    const struct lap_process *process = core->process;
    struct {
        struct status_note status;
        uint64_t registers[LAP_MAX_PRSTATUS_WORDS + 1]; /* pr_fpvalid follows them. */
    } note = {.status.tid = thread->tid};
    struct signal_note signal = {0};
    uint64_t signature_bits = lap_process_signature_bits(process);
    uint64_t masks[] = {signature_bits, signature_bits}; /* For data and for code. */
    size_t count = order_registers(lap_arch_info(process->arch), thread, note.registers);

    for (size_t i = 0; i < process->causes.count && !signal.signal; i++) {
        const struct lap_cause *cause = &process->causes.items[i];

        if (cause->tid == thread->tid || cause->tid == LAP_UNKNOWN)
            signal = (struct signal_note){
                .signal = cause->signal,
                .code = cause->code,
                .address_or_sender = cause->code > 0 ? cause->address : (uint32_t)cause->sender,
            };
    }
    /* Linux gives the fatal signal to every thread, and gdb takes the last thread's. */
    note.status.signal = process->causes.count ? process->causes.items[0].signal : 0;
    note.status.current_signal = (int16_t)note.status.signal;
    put_note(&core->notes, "CORE", NT_PRSTATUS, &note,
             sizeof note.status + (count + 1) * sizeof(uint64_t));
    if (masks[0])
        put_note(&core->notes, "LINUX", NT_ARM_PAC_MASK, masks, sizeof masks);
    if (signal.signal)
        put_note(&core->notes, "CORE", NT_SIGINFO, &signal, sizeof signal);
}

/*
 * Debuggers start in the first thread. They refuse a core with none, though its memory is of use.
 */
static void put_threads(struct core *core)
{
    const struct lap_process *process = core->process;
    int32_t blamed = process->causes.count ? process->causes.items[0].tid : LAP_UNKNOWN;
    bool any_registers = false;

    for (int first = 1; first >= 0; first--) {
        for (size_t i = 0; i < process->threads.count; i++) {
            if ((process->threads.items[i].tid == blamed) == first)
                put_thread(core, &process->threads.items[i]);
            any_registers |= process->threads.items[i].known != 0;
        }
    }
    if (process->threads.count == 0)
        put_thread(core, &(struct lap_thread){.tid = process->pid});
    if (!any_registers)
        lap_problem(&core->job->losses->problems, LAP_WARNING, NULL, LAP_NO_OFFSET,
                    "the dump holds no registers, so the core has no backtraces");
}

/* gdb shows the command line when it opens the core, which makes that the place for a warning. */
static void put_process(struct core *core)
{
    struct process_note note = {.state_name = 'R', .uid = -1, .gid = -1, .pid = core->process->pid};
    const char *path = core->process->executable;
    size_t losses = lap_losses_count(core->job->losses);
    char warning[48] = "";

    if (losses)
        snprintf(warning, sizeof warning, " [lastlap: %zu %s]", losses,
                 losses == 1 ? "loss" : "losses");
    if (strlen(path) + strlen(warning) >= sizeof note.arguments)
        path = basename(path);
    snprintf(note.name, sizeof note.name, "%s", basename(path));
    snprintf(note.arguments, sizeof note.arguments, "%.*s%s",
             (int)(sizeof note.arguments - 1 - strlen(warning)), path, warning);
    for (char *c = note.arguments; *c; c++)
        if (*c < ' ' || *c > '~')
            *c = '?';
    put_note(&core->notes, "CORE", NT_PRPSINFO, &note, sizeof note);
}

static int put_losses(struct core *core, struct lap_error *err)
{
    const struct lap_losses *losses = core->job->losses;
    LAP_SCOPED(lap_out_close) struct lap_out text = {0};

    if (lap_losses_count(losses) == 0)
        return 0;
    if (lap_out_open(&text, -1, err) < 0)
        return LAP_NO_MEMORY;
    for (size_t i = 0; i < lap_losses_count(losses); i++)
        lap_out_format(&text, "%s\n", lap_losses_at(losses, i));
    put_note(&core->notes, "LASTLAP", NT_LASTLAP_LOSSES, text.data, text.used);
    return text.error ? lap_fail_memory(err) : 0;
}

/* A count too large for the file's header goes into a section header. */
struct file_start {
    Elf64_Ehdr header;
    Elf64_Shdr section;
};

static void put_file_start(struct lap_out *out, enum lap_arch arch, size_t segments)
{
    struct file_start start = {{
        .e_ident = {ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64, ELFDATA2LSB, EV_CURRENT},
        .e_type = ET_CORE,
        .e_machine = lap_arch_info(arch)->elf_machine,
        .e_version = EV_CURRENT,
        .e_phoff = sizeof start,
        .e_ehsize = sizeof start.header,
        .e_phentsize = sizeof(Elf64_Phdr),
        .e_phnum = (uint16_t)LAP_MIN(segments, PN_XNUM),
    }};

    if (segments >= PN_XNUM) {
        start.header.e_shoff = sizeof start.header;
        start.header.e_shentsize = sizeof start.section;
        start.header.e_shnum = 1;
        start.section.sh_info = (uint32_t)segments;
    }
    lap_out_bytes(out, &start, sizeof start);
}

static void put_file(const struct core *core, struct lap_out *out)
{
    const struct lap_saved_memory_piece *pieces = core->memory.pieces.items;
    size_t count = core->memory.pieces.count;
    Elf64_Phdr segment = {
        .p_type = PT_NOTE,
        .p_offset = sizeof(struct file_start) + (count + 1) * sizeof segment,
        .p_filesz = core->notes.used,
        .p_align = 4,
    };

    put_file_start(out, core->process->arch, count + 1);
    lap_out_bytes(out, &segment, sizeof segment);
    for (size_t i = 0; i < count; i++) {
        segment = (Elf64_Phdr){
            .p_type = PT_LOAD,
            .p_flags = PF_R | PF_W,
            .p_offset = segment.p_offset + segment.p_filesz,
            .p_vaddr = pieces[i].address,
            .p_filesz = pieces[i].size,
            .p_memsz = pieces[i].size,
            .p_align = 1,
        };
        lap_out_bytes(out, &segment, sizeof segment);
    }
    lap_out_bytes(out, core->notes.data, core->notes.used);
    for (size_t i = 0; i < count; i++)
        lap_out_bytes(out, pieces[i].bytes, pieces[i].size);
}

int lap_export_core(const struct lap_export *job, struct lap_out *out, struct lap_error *err)
{
    LAP_SCOPED(end_core) struct core core = {job};
    int status = lap_export_gather_process(job, &core.process, &core.memory, err);

    if (status < 0)
        return status;
    if (lap_out_open(&core.notes, -1, err) < 0 || lap_out_open(&core.auxv, -1, err) < 0 ||
        lap_out_open(&core.files, -1, err) < 0)
        return LAP_NO_MEMORY;
    status =
        lap_core_describe_modules(job, core.process, &core.memory, &core.auxv, &core.files, err);
    if (status < 0)
        return status;

    put_process(&core);
    put_threads(&core);
    put_note(&core.notes, "CORE", NT_AUXV, core.auxv.data, core.auxv.used);
    put_note(&core.notes, "CORE", NT_FILE, core.files.data, core.files.used);
    status = put_losses(&core, err);
    if (status < 0)
        return status;
    if (core.notes.error || core.files.error)
        return lap_fail_memory(err);
    put_file(&core, out);
    return 0;
}
