/*
 * The reads and writes that stdio makes. Those calls stay inside libc, where no wrapper sees them.
 * But glibc makes them through a table of functions for each kind of stream, and exports the
 * functions. So this replaces their addresses in libc's relocated constants, and patches no code.
 */
#include "interpose/record/io.h"

#include <dlfcn.h>
#include <link.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/mman.h>
#include <syslog.h>
#include <unistd.h>

enum {
    DEEPEST_IN_LIBC = 16,
    LONGEST_LOG_LINE = 1024,
};

static ssize_t (*file_read)(FILE *stream, void *buffer, ssize_t size);
static ssize_t (*file_write)(FILE *stream, const void *buffer, ssize_t size);
static int (*file_close)(FILE *stream);
static uintptr_t libc_start, libc_end;

/* The place that called into libc, such as the call of printf(); failing that, `inner`. */
__attribute__((noinline)) static uintptr_t caller_of_libc(uintptr_t inner)
{
    unsigned char stack[sizeof(uint16_t) + DEEPEST_IN_LIBC * sizeof(uint64_t)] = {0};
    bool in_libc = false;

    if (!lap_recording_started || lap_is_inside())
        return inner;
    lap_backtrace_(stack, DEEPEST_IN_LIBC * sizeof(uint64_t));
    for (size_t i = 0; i < stack[0]; i++) {
        uint64_t frame;

        memcpy(&frame, stack + sizeof(uint16_t) + i * sizeof frame, sizeof frame);
        if (frame >= libc_start && frame < libc_end)
            in_libc = true;
        else if (in_libc)
            return frame;
    }
    return inner;
}

static ssize_t read_stream(FILE *stream, void *buffer, ssize_t size)
{
    ssize_t result = file_read(stream, buffer, size);

    return lap_io_read(stream->_fileno, buffer, result, caller_of_libc(LAP_CALLER()));
}

/* It returns how much was written, which is less than all only after an error. */
static ssize_t write_stream(FILE *stream, const void *buffer, ssize_t size)
{
    ssize_t written = file_write(stream, buffer, size);
    uintptr_t caller = caller_of_libc(LAP_CALLER());

    if (written > 0)
        lap_io_wrote(stream->_fileno, buffer, written, caller);
    if (written < size)
        lap_io_wrote(stream->_fileno, buffer, -1, caller);
    return written;
}

static int close_stream(FILE *stream)
{
    uintptr_t caller = caller_of_libc(LAP_CALLER());
    struct lap_file_name name;
    int fd = stream->_fileno;
    bool recorded = lap_io_closing(fd, caller, &name);
    int result = file_close(stream);

    if (recorded)
        lap_io_closed(fd, &name, result, caller);
    return result;
}

static void replace_addresses(uintptr_t start, uintptr_t end)
{
    /* The loader protects only the pages that the constants fill to their end. */
    uintptr_t page = (uintptr_t)getpagesize(), first = start & -page, size = (end & -page) - first;

    if (mprotect((void *)first, size, PROT_READ | PROT_WRITE) < 0)
        return;
    for (uintptr_t *slot = (uintptr_t *)LAP_ROUND_UP(start, sizeof *slot);
         slot + 1 <= (uintptr_t *)end; slot++) {
        uintptr_t ours = *slot == (uintptr_t)file_read    ? (uintptr_t)read_stream
                         : *slot == (uintptr_t)file_write ? (uintptr_t)write_stream
                         : *slot == (uintptr_t)file_close ? (uintptr_t)close_stream
                                                          : 0;

        if (ours)
            __atomic_store_n(slot, ours, __ATOMIC_RELEASE);
    }
    mprotect((void *)first, size, PROT_READ);
}

static int hook_if_libc(struct dl_phdr_info *module, size_t size, void *unused)
{
    const ElfW(Phdr) *constants = NULL;

    (void)size;
    (void)unused;
    for (const ElfW(Phdr) *segment = module->dlpi_phdr;
         segment < module->dlpi_phdr + module->dlpi_phnum; segment++) {
        uintptr_t start = module->dlpi_addr + segment->p_vaddr;

        if (segment->p_type == PT_GNU_RELRO)
            constants = segment;
        if (segment->p_type == PT_LOAD && (uintptr_t)file_read - start < segment->p_memsz) {
            libc_start = start;
            libc_end = start + segment->p_memsz;
        }
    }
    if (libc_start && constants)
        replace_addresses(module->dlpi_addr + constants->p_vaddr,
                          module->dlpi_addr + constants->p_vaddr + constants->p_memsz);
    return libc_start != 0;
}

void lap_stdio_hook(void)
{
    file_read = dlsym(RTLD_NEXT, "_IO_file_read");
    file_write = dlsym(RTLD_NEXT, "_IO_file_write");
    file_close = dlsym(RTLD_NEXT, "_IO_file_close");
    if (file_read && file_write && file_close)
        dl_iterate_phdr(hook_if_libc, NULL);
}

/* syslog() sends from inside libc too. Its message is formatted a second time, for the event. */

void __syslog_chk(int priority, int level, const char *format, ...);
void __vsyslog_chk(int priority, int level, const char *format, va_list arguments);

#define WRAPPED(X) X(syslog) X(vsyslog) X(__syslog_chk) X(__vsyslog_chk)
LAP_WRAPPERS(syslog, WRAPPED);

/* Before the call, which may block. Not inlined, so that the line is off the stack by then. */
__attribute__((noinline, format(printf, 2, 0))) static void
record_line(int priority, const char *format, va_list arguments, uintptr_t caller)
{
    char line[LONGEST_LOG_LINE];
    int error = errno, size = -1;
    va_list copy;

    va_copy(copy, arguments);
    if (setlogmask(0) & LOG_MASK(LOG_PRI(priority)))
        size = vsnprintf(line, sizeof line, format, copy);
    va_end(copy);
    errno = error;
    if (size >= 0)
        lap_io_logged(priority, line, LAP_MIN((size_t)size, sizeof line - 1), caller);
}

void LAP_WRAPPER(vsyslog)(int priority, const char *format, va_list arguments)
{
    record_line(priority, format, arguments, LAP_CALLER());
    LAP_NEXT(vsyslog)(priority, format, arguments);
}

void LAP_WRAPPER(__vsyslog_chk)(int priority, int level, const char *format, va_list arguments)
{
    record_line(priority, format, arguments, LAP_CALLER());
    LAP_NEXT(__vsyslog_chk)(priority, level, format, arguments);
}

void LAP_WRAPPER(syslog)(int priority, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    record_line(priority, format, arguments, LAP_CALLER());
    LAP_NEXT(vsyslog)(priority, format, arguments);
    va_end(arguments);
}

void LAP_WRAPPER(__syslog_chk)(int priority, int level, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    record_line(priority, format, arguments, LAP_CALLER());
    LAP_NEXT(__vsyslog_chk)(priority, level, format, arguments);
    va_end(arguments);
}
