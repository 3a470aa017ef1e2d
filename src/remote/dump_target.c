/*
 * A dump as a stopped process. Its memory is what was captured, and the parts of its modules that
 * cannot have changed: the read-only segments of files whose build-id matches.
 */
#include "remote/target.h"

#include "symbols/symbols.h"

#include <elf.h>
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/mman.h>

#define VDSO "[vdso]"

struct dump_target {
    struct lap_target target;
    const struct lap_process *process;
    struct lap_symbols *symbols;
    LAP_VEC(struct lap_saved_memory_piece) constants; /* They point into the files. */
    struct lap_saved_memory_piece vdso;
    const char *loader; /* As the program names it. */
    struct lap_pool pool;
};

static struct dump_target *dump_of(struct lap_target *target)
{
    return LAP_CONTAINER(target, struct dump_target, target);
}

static const char *thread_name(struct lap_target *target, int32_t tid)
{
    const struct lap_thread *thread = lap_process_thread(dump_of(target)->process, tid);

    return thread ? thread->comm : "";
}

static bool read_register(struct lap_target *target, int32_t tid, const struct lap_register *which,
                          uint8_t *out)
{
    const struct lap_thread *thread = lap_process_thread(dump_of(target)->process, tid);
    uint64_t value;

    if (!thread || !lap_thread_register(thread, which->number, &value))
        return false;
    memcpy(out, &value, which->size);
    return true;
}

static size_t read_constants(const struct dump_target *dump, uint64_t address, uint8_t *out,
                             size_t size)
{
    LAP_VEC_FOR (piece, &dump->constants) {
        uint64_t offset = address - piece->address;

        if (offset < piece->size) {
            size = LAP_MIN(size, piece->size - offset);
            memcpy(out, piece->bytes + offset, size);
            return size;
        }
    }
    return 0;
}

static size_t read_memory(struct lap_target *target, uint64_t address, uint8_t *out, size_t size)
{
    size_t done = 0, count;

    do {
        count = lap_saved_memory_read(target->captured, address + done, out + done, size - done);
        if (!count)
            count = read_constants(dump_of(target), address + done, out + done, size - done);
        done += count;
    } while (count && done < size);
    return done;
}

/*
 * One line for each module, in the kernel's form. gdb reads the vDSO up to the end given here.
 * There are no names, by which lldb would load files that nobody has checked.
 */
static int make_memory_map(const struct dump_target *dump)
{
    int fd = memfd_create("maps", MFD_CLOEXEC);

    LAP_VEC_FOR (module, &dump->process->modules) {
        bool is_vdso = dump->vdso.size && module->start == dump->vdso.address;

        if (fd >= 0 && module->mapped)
            dprintf(fd, "%" PRIx64 "-%" PRIx64 " r-xp 00000000 00:00 0\n", module->start,
                    is_vdso ? module->start + dump->vdso.size : module->end);
    }
    if (fd >= 0)
        lseek(fd, 0, SEEK_SET);
    return fd;
}

/* The dump's pid may by now be another process's. */
static int open_file(struct lap_target *target, const char *path)
{
    if (strncmp(path, "/proc/", strlen("/proc/")) != 0)
        return open(path, LAP_OPEN_HARMLESSLY);
    errno = ENOENT;
    return strcmp(basename(path), "maps") == 0 ? make_memory_map(dump_of(target)) : -1;
}

static void close_dump(struct lap_target *target)
{
    struct dump_target *dump = dump_of(target);

    lap_symbols_close(dump->symbols);
    lap_pool_free(&dump->pool);
    LAP_VEC_FREE(&dump->constants);
    LAP_VEC_FREE(&target->threads);
    LAP_VEC_FREE(&target->libraries);
    LAP_VEC_FREE(&target->auxiliary_vector);
    free(dump);
}

static bool add_auxiliary(struct lap_target *target, uint64_t type, uint64_t value)
{
    return LAP_VEC_PUSH(&target->auxiliary_vector, type) &&
           LAP_VEC_PUSH(&target->auxiliary_vector, value);
}

/* By these a debugger works out where the program was loaded. */
static bool describe_program(struct lap_target *target, const struct lap_module *module,
                             const Elf64_Ehdr *header)
{
    return add_auxiliary(target, AT_ENTRY, module->bias + header->e_entry) &&
           add_auxiliary(target, AT_PHDR, module->start + header->e_phoff) &&
           add_auxiliary(target, AT_PHENT, header->e_phentsize) &&
           add_auxiliary(target, AT_PHNUM, header->e_phnum);
}

static bool add_segments(struct dump_target *dump, struct lap_cursor image,
                         const Elf64_Ehdr *header, struct lap_library *library)
{
    struct lap_cursor table = image;
    Elf64_Phdr segment;

    lap_cursor_seek(&table, header->e_phoff);
    for (unsigned i = 0; i < header->e_phnum && lap_cursor_copy(&table, &segment, sizeof(segment));
         i++) {
        struct lap_saved_memory_piece piece = {library->bias + segment.p_vaddr, NULL,
                                               segment.p_filesz};

        if (lap_cursor_seek(&image, segment.p_offset))
            piece.bytes = lap_cursor_take(&image, piece.size);
        if (segment.p_type == PT_DYNAMIC)
            library->dynamic_section = piece.address;
        if (segment.p_type == PT_INTERP && library->path == dump->target.executable &&
            piece.bytes && memchr(piece.bytes, '\0', piece.size))
            dump->loader = (const char *)piece.bytes;
        if (segment.p_type == PT_LOAD && !(segment.p_flags & PF_W) && piece.bytes &&
            !LAP_VEC_PUSH(&dump->constants, piece))
            return false;
    }
    return true;
}

/* It has no file, so debuggers read all of it from memory. */
static bool add_vdso(struct dump_target *dump, const struct lap_module *module,
                     struct lap_cursor image)
{
    struct lap_saved_memory_piece whole = {module->start, image.data, image.size};
    struct lap_library library = {module->path, module->start, module->start, true};

    dump->vdso = whole;
    return add_auxiliary(&dump->target, AT_SYSINFO_EHDR, module->start) &&
           LAP_VEC_PUSH(&dump->constants, whole) && LAP_VEC_PUSH(&dump->target.libraries, library);
}

/* A debugger is not told of a module without its file, as it would take any file of that name. */
static bool add_module(struct dump_target *dump, const struct lap_module *module,
                       struct lap_problems *problems)
{
    struct lap_target *target = &dump->target;
    struct lap_binary *binary =
        lap_symbols_find(dump->symbols, module->path, module->build_id, module->build_id_size);
    struct lap_cursor image = {0};
    Elf64_Ehdr header;

    if (binary)
        image.data = lap_binary_image(binary, &image.size);
    if (strcmp(module->path, VDSO) == 0)
        return !image.data || add_vdso(dump, module, image);
    if (!lap_cursor_copy(&image, &header, sizeof(header))) {
        lap_problem(problems, LAP_WARNING, module->path, LAP_NO_OFFSET,
                    "missing, or not the build that was dumped; try --debug-dir or --sysroot");
        return true;
    }

    /* The debugger has another working directory. */
    LAP_AUTO_FREE char *path = realpath(lap_binary_path(binary), NULL);
    bool is_program = !target->executable[0] && !strcmp(module->path, dump->process->executable);
    struct lap_library library = {lap_pool_string(&dump->pool, path ? path : module->path),
                                  module->bias, module->start};

    if (!library.path || (is_program && !describe_program(target, module, &header)))
        return false;
    if (is_program)
        target->executable = library.path;
    return add_segments(dump, image, &header, &library) &&
           LAP_VEC_PUSH(&target->libraries, library);
}

/* Without this, gdb guesses that the process has only just begun, in the loader's first line. */
static bool describe_loader(struct dump_target *dump)
{
    LAP_VEC_FOR (module, &dump->process->modules)
        if (dump->loader && strcmp(basename(module->path), basename(dump->loader)) == 0)
            return add_auxiliary(&dump->target, AT_BASE, module->bias);
    return true;
}

static bool add_modules(struct dump_target *dump, struct lap_problems *problems)
{
    LAP_VEC_FOR (module, &dump->process->modules)
        if (module->mapped && !add_module(dump, module, problems))
            return false;
    return describe_loader(dump) && add_auxiliary(&dump->target, AT_NULL, 0);
}

/* The protocol has no way to show a process without a thread. */
static bool add_threads(struct lap_target *target, const struct lap_process *process)
{
    LAP_VEC_FOR (thread, &process->threads)
        if (thread->tid > 0 && !LAP_VEC_PUSH(&target->threads, thread->tid))
            return false;
    return target->threads.count || LAP_VEC_PUSH(&target->threads, target->pid);
}

static bool has_program_counter(struct lap_target *target, int32_t tid)
{
    uint8_t value[LAP_REGISTER_MAX_SIZE];

    return read_register(target, tid, target->registers.pc, value);
}

static int32_t first_thread_to_show(struct lap_target *target)
{
    LAP_VEC_FOR (tid, &target->threads)
        if (has_program_counter(target, *tid))
            return *tid;
    return target->threads.items[0];
}

static void explain_stop(struct lap_target *target, const struct lap_process *process)
{
    struct lap_stop *stop = &target->stop;
    const struct lap_cause *cause = process->causes.count ? process->causes.items : NULL;

    *stop = (struct lap_stop){LAP_STOP_ATTACHED, first_thread_to_show(target)};
    if (!cause)
        return;
    if (lap_target_has_thread(target, cause->tid))
        stop->tid = cause->tid;
    if (cause->signal > 0) {
        stop->kind = LAP_STOP_SIGNAL;
        stop->number = cause->signal;
    } else {
        snprintf(stop->description, sizeof(stop->description), "%s%s%s", cause->name,
                 cause->reason[0] ? ": " : "", cause->reason);
    }
}

static void offer_trace(struct lap_target *target, const struct lap_hw_recording *recording)
{
    if (recording->kind == LAP_HW_INTEL_PT)
        target->recording = recording;
    else
        lap_error_set(&target->no_trace, LAP_UNSUPPORTED, LAP_NO_OFFSET, "%s",
                      recording->kind == LAP_HW_CORESIGHT
                          ? "the dump has CoreSight trace, and lldb reads only Intel PT; use "
                            "`lastlap hw flow`"
                          : "the dump has no hardware trace; record it with `lastlap run --hw`");
}

int lap_dump_target_open(const struct lap_dump_contents *contents, struct lap_target **out,
                         struct lap_error *err)
{
    const struct lap_process *process = contents->process;

    if (process->arch == LAP_ARCH_UNKNOWN)
        return lap_fail(err, LAP_UNSUPPORTED, LAP_NO_OFFSET,
                        "the dump names no architecture that can be served");

    struct dump_target *dump = calloc(1, sizeof(*dump));

    if (!dump)
        return lap_fail_memory(err);
    dump->process = process;
    dump->target = (struct lap_target){
        .pid = LAP_MAX(process->pid, 1),
        .executable = "",
        .captured = contents->memory,
        .thread_name = thread_name,
        .read_register = read_register,
        .read_memory = read_memory,
        .open_file = open_file,
        .close = close_dump,
    };

    LAP_AUTO(lap_target_close) struct lap_target *target = &dump->target;
    int status = lap_symbols_open(contents->symbol_paths, &dump->symbols, err);

    if (status < 0)
        return status;
    if (!add_threads(target, process) || !add_modules(dump, contents->problems))
        return lap_fail_memory(err);
    lap_registers_list(lap_arch_info(process->arch), lap_process_signature_bits(process),
                       &target->registers);
    explain_stop(target, process);
    if (!has_program_counter(target, target->stop.tid))
        lap_problem(contents->problems, LAP_WARNING, NULL, LAP_NO_OFFSET,
                    "the dump has no registers of thread %d; gdb needs a program counter, and is "
                    "given 0",
                    target->stop.tid);
    offer_trace(target, contents->recording);
    *out = LAP_TAKE(target);
    return 0;
}
