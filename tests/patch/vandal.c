/* A hook that ruins all that a C function may, so that whatever is not restored shows. */
#include "probe/agent/hook.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static _Atomic unsigned long hits;

static void hit(struct lap_hook *hook, const struct lap_hook_registers *registers)
{
    static volatile size_t size = 200;
    static volatile double real = 3;
    char text[256];

    (void)hook, (void)registers;
    hits++;
    memset(text, 'x', size); /* libc's uses the widest vector registers. */
    text[size] = '\0';
    errno = (int)strlen(text);
    real = 1 / real; /* Inexact. */
#ifdef __x86_64__
    __asm__ volatile(".irp r, rax, rcx, rdx, rsi, rdi, r8, r9, r10, r11\nmovq $-1, %%\\r\n.endr\n"
                     ".irp n, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15\n"
                     "pcmpeqd %%xmm\\n, %%xmm\\n\n.endr\n"
                     :
                     :
                     : "rax", "rcx", "rdx", "rsi", "rdi", "r8", "r9", "r10", "r11", "memory");
#else
    __asm__ volatile(".irp n, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18\n"
                     "mov x\\n, #-1\n.endr\n"
                     ".irp n, 0, 1, 2, 3, 4, 5, 6, 7, 16, 17, 18, 19, 20, 21, 22, 23, 30, 31\n"
                     "movi v\\n\\().16b, #255\n.endr\n"
                     :
                     :
                     : "x0", "x1", "x2", "x3", "x4", "x5", "x6", "x7", "x8", "x9", "x10", "x11",
                       "x12", "x13", "x14", "x15", "x16", "x17", "x18", "memory");
#endif
}

__attribute__((visibility("default"))) const struct lap_hook_handler vandal = {hit};

static long (*real_write)(int fd, const void *data, size_t size);

static long write_half(int fd, const void *data, size_t size)
{
    return real_write(fd, data, size / 2) < 0 ? -1 : (long)size;
}

/* A wrapper for write(). */
__attribute__((visibility("default"))) const struct lap_hook_handler censor = {
    .wrapper = (void (*)(void))write_half,
    .original = (void (**)(void)) & real_write,
};

__attribute__((destructor)) static void say_hits(void)
{
    if (hits)
        fprintf(stderr, "%lu hits\n", (unsigned long)hits);
}
