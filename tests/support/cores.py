"""Makes a real core file."""

import re

from support import need, run

PROGRAM = r"""
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

static void *idle(void *unused) { pause(); return unused; }

int main(void)
{
    char *pages = mmap(NULL, 3 * 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    static char stack[65536];
    pthread_attr_t small;
    pthread_t thread;

    pthread_attr_init(&small);
    pthread_attr_setstack(&small, stack, sizeof stack);
    pthread_create(&thread, &small, idle, NULL);
    memset(pages, 'k', 3 * 4096);
    madvise(pages + 4096, 4096, MADV_DONTDUMP);
    printf("pages %p pid %d\n", pages, getpid());
    fflush(stdout);
    *(volatile int *)0x1234 = 1;
}
"""


def make_core(folder):
    """Returns the core, the address of its three pages, the pid, and all that gdb printed."""
    need("gdb")
    run("cc", "-xc", "-", "-pthread", "-o", folder / "victim", input=PROGRAM)
    commands = ["run", "info registers", f"gcore {folder / 'core'}", "kill"]
    options = [word for command in commands for word in ("-ex", command)]
    quick = ["-nx", "-batch", "-iex", "set debug-file-directory /nonexistent"]
    output = run("gdb", *quick, *options, folder / "victim").stdout
    pages, pid = re.search(r"pages (\w+) pid (\d+)", output).groups()
    return folder / "core", int(pages, 16), int(pid), output
