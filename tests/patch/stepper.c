/* stepper COMMAND...: once it has stopped itself, prints each instruction's address and stack. */
#include "arch/arch.h"

#include <elf.h>
#include <stdio.h>
#include <sys/ptrace.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

int main(int count, char **arguments)
{
    uint64_t words[LAP_MAX_PRSTATUS_WORDS], registers[LAP_MAX_REGISTERS];
    pid_t child = count > 1 ? fork() : -1;
    char path[64], first_mapping[256] = "";
    int status;

    if (child == 0) {
        if (ptrace(PTRACE_TRACEME, 0, NULL, NULL) == 0)
            execv(arguments[1], arguments + 1);
        _exit(77);
    }
    while (waitpid(child, &status, 0) > 0 && WIFSTOPPED(status) && WSTOPSIG(status) != SIGSTOP)
        ptrace(PTRACE_CONT, child, NULL, NULL);
    if (child < 0 || !WIFSTOPPED(status))
        return 77;

    snprintf(path, sizeof path, "/proc/%d/maps", child);

    FILE *maps = fopen(path, "re");
    if (maps && fgets(first_mapping, sizeof first_mapping, maps))
        fputs(first_mapping, stderr);
    if (maps)
        fclose(maps);
    while (ptrace(PTRACE_SINGLESTEP, child, NULL, NULL) == 0 && waitpid(child, &status, 0) > 0 &&
           WIFSTOPPED(status) && WSTOPSIG(status) == SIGTRAP) {
        ptrace(PTRACE_GETREGSET, child, (void *)NT_PRSTATUS, &(struct iovec){words, sizeof words});
        lap_arch_from_prstatus(LAP_NATIVE, words, registers);
        fprintf(stderr, "%lx %lx\n", registers[LAP_NATIVE->pc], registers[LAP_NATIVE->sp]);
    }
    kill(child, SIGKILL);
    waitpid(child, NULL, 0);
    return 0;
}
