#include "probe/agent/guarded.h"

#include "arch/arch.h"
#include "base/macros.h"
#include "probe/agent/hook.h"
#include "record/hooks.h"

#include <errno.h>
#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#define PAGE UINT64_C(4096) /* None is smaller. */

/* Both are distances from the entry itself. */
struct guard {
    int32_t load, resume;
};

extern const struct guard __start_lap_guards[] __attribute__((visibility("hidden")));
extern const struct guard __stop_lap_guards[] __attribute__((visibility("hidden")));

/* `loaded` stays 0 if the thread is moved past the load. */
#define GUARDED(instruction, set)                                                                  \
    __asm__ volatile("1: " instruction "\n" set "\n2:\n"                                           \
                     ".pushsection lap_guards, \"a\"\n.balign 4\n"                                 \
                     "3: .long 1b - 3b, 2b - 3b\n.popsection"                                      \
                     : "=&r"(*out), "+r"(loaded)                                                   \
                     : "r"(address)                                                                \
                     : "memory")

#ifdef __x86_64__
#define LOAD(x86_64, aarch64) GUARDED(x86_64, "movl $1, %k1")
#else
#define LOAD(x86_64, aarch64) GUARDED(aarch64, "mov %w1, 1")
#endif

/* A checksum that is being taken, by code that has no table. */
struct region {
    uint64_t start, size;
    void *jump[5];
};

static __thread struct region *current_region __attribute__((tls_model("initial-exec")));
static bool (*faults_are_caught)(void);

/* One instruction for each width, so that a value that another thread is changing is not torn. */
static inline bool load(uint64_t address, unsigned size, uint64_t *out)
{
    unsigned loaded = 0;

    switch (size) {
    case 1:
        LOAD("movzbl (%2), %k0", "ldrb %w0, [%2]");
        break;
    case 2:
        LOAD("movzwl (%2), %k0", "ldrh %w0, [%2]");
        break;
    case 4:
        LOAD("movl (%2), %k0", "ldr %w0, [%2]");
        break;
    default:
        LOAD("movq (%2), %0", "ldr %0, [%2]");
    }
    return loaded;
}

static void leave_region(void)
{
    __builtin_longjmp(current_region->jump, 1);
}

static bool filter_fault(int number, siginfo_t *info, ucontext_t *context)
{
    const struct lap_arch_info *arch = LAP_NATIVE;
    uint64_t *pc = (uint64_t *)(void *)((char *)context + arch->context_registers) +
                   arch->registers[arch->pc].sigcontext;
    const struct region *region = current_region;

    if ((number != SIGSEGV && number != SIGBUS) || info->si_code <= 0)
        return false;
    for (const struct guard *guard = __start_lap_guards; guard < __stop_lap_guards; guard++) {
        if (*pc == (uintptr_t)guard + guard->load) {
            *pc = (uintptr_t)guard + guard->resume;
            return true;
        }
    }
    if (!region || (uintptr_t)info->si_addr - region->start >= region->size)
        return false;
    *pc = (uintptr_t)leave_region;
    return true;
}

void lap_guarded_init(void)
{
    static const struct lap_fault_filter filter = {filter_fault};

    if (faults_are_caught)
        return;
    faults_are_caught = lap_hooks_()->faults_are_caught;
    lap_hooks_()->add_filter(&filter);
}

/*
 * Requeueing no waiters makes the kernel read the word and do nothing else, and it passes seccomp
 * filters. Zeroes *page if it cannot be read.
 */
static void ask_kernel(void *page)
{
    uint32_t unused = 0;

    if (syscall(SYS_futex, *(uint64_t *)page, FUTEX_CMP_REQUEUE_PRIVATE, 0, 0L, &unused, 0) < 0 &&
        errno != EAGAIN)
        *(uint64_t *)page = 0;
}

static bool may_load(uint64_t address)
{
    uint64_t page = address & -PAGE;

    if (page && LAP_UNLIKELY(!faults_are_caught()))
        lap_hook_shelter(ask_kernel, &page);
    return page != 0;
}

bool lap_guarded_load(uint64_t address, unsigned size, bool is_mapped, uint64_t *out)
{
    uint64_t last = address + size - 1, byte;

    if (!is_mapped && (!may_load(address) || ((address ^ last) >= PAGE && !may_load(last))))
        return false;
    if (LAP_LIKELY(!(size & (size - 1))))
        return load(address, size, out);
    for (*out = 0; size--; *out = *out << 8 | byte)
        if (!load(address + size, 1, &byte))
            return false;
    return true;
}

static bool has_zero_byte(uint64_t word)
{
    return (word - UINT64_C(0x0101010101010101)) & ~word & UINT64_C(0x8080808080808080);
}

bool lap_guarded_copy(unsigned char *to, uint64_t address, size_t *size, bool is_text)
{
    uint64_t word;

    for (size_t done = 0, total = *size; done < total;) {
        size_t page_end = done + (PAGE - (address + done) % PAGE), end = LAP_MIN(total, page_end);

        if (!may_load(address + done))
            return false;
        for (; end - done >= sizeof word; done += sizeof word) {
            if (!load(address + done, sizeof word, &word))
                return false;
            if (is_text && has_zero_byte(word))
                break;
            __builtin_memcpy(to + done, &word, sizeof word);
        }
        for (; done < end; done++) {
            if (!load(address + done, 1, &word))
                return false;
            if (is_text && !word) {
                *size = done;
                return true;
            }
            to[done] = (unsigned char)word;
        }
    }
    return true;
}

bool lap_guarded_checksum(uint64_t address, uint64_t size, uint32_t *out)
{
    struct region region = {address, size}, *outer = current_region;
    uint64_t byte;

    /* A fault outside the address space names no address, so each page is tried first. */
    for (uint64_t done = 0; done < size; done += PAGE - (address + done) % PAGE)
        if (!lap_guarded_load(address + done, 1, false, &byte))
            return false;
    if (__builtin_setjmp(region.jump)) {
        current_region = outer;
        return false;
    }
    current_region = &region;
    *out = lap_checksum_((const void *)address, size);
    current_region = outer;
    return true;
}
