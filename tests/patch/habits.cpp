/* habits SCENARIO: programs that leave their calls in other ways than by returning, and more. */
#include <csetjmp>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <dlfcn.h>
#include <execinfo.h>
#include <stdexcept>
#include <sys/mman.h>
#include <sys/wait.h>
#include <ucontext.h>
#include <unistd.h>

#define FUNCTION __attribute__((noinline, used, visibility("default")))
#define NO_TAIL_CALL __asm__ volatile("")

static volatile long sink;
static char **arguments;

extern "C" FUNCTION void habit_mark()
{
    sink = sink + 1;
}

namespace shop
{
struct Guard {
    ~Guard()
    {
        habit_mark();
    }
};

FUNCTION void fail()
{
    throw std::runtime_error("sold out");
}

FUNCTION void order()
{
    Guard guard;

    fail();
}

FUNCTION void serve()
{
    try {
        order();
    } catch (const std::exception &error) {
        puts(error.what());
    }
    habit_mark();
    NO_TAIL_CALL;
}
} // namespace shop

extern "C" {

static jmp_buf back;

FUNCTION void habit_jump()
{
    longjmp(back, 1); // NOLINT(cert-err52-cpp)
}

FUNCTION void habit_deep()
{
    habit_jump();
    NO_TAIL_CALL;
}

FUNCTION void habit_longjmp()
{
    if (!setjmp(back)) // NOLINT(cert-err52-cpp)
        habit_deep();
    habit_mark();
    NO_TAIL_CALL;
}

static ucontext_t scheduler, task;

FUNCTION void habit_yield()
{
    swapcontext(&task, &scheduler);
    NO_TAIL_CALL;
}

FUNCTION void habit_task()
{
    habit_yield();
    habit_mark();
    NO_TAIL_CALL;
}

FUNCTION void habit_resume()
{
    swapcontext(&scheduler, &task);
    NO_TAIL_CALL;
}

FUNCTION void habit_coroutine()
{
    static char stack[256 << 10];

    getcontext(&task);
    task.uc_stack = {stack, 0, sizeof stack};
    task.uc_link = &scheduler;
    makecontext(&task, habit_task, 0);
    habit_resume();
    habit_resume();
    NO_TAIL_CALL;
}

FUNCTION void habit_hot()
{
    sink = sink + 2;
}

FUNCTION void habit_flood()
{
    habit_mark();
    for (long i = 0; i < 3000000; i++)
        habit_hot();
    printf("%ld\n", sink);
    habit_mark();
    NO_TAIL_CALL;
}

/* Its first instruction faults, and that has moved. */
FUNCTION int habit_load(const volatile int *pointer)
{
    return *pointer; /* The fault's line. */
}

static int *volatile page;

FUNCTION void habit_fault()
{
    printf("%d\n", habit_load(page));
    NO_TAIL_CALL;
}

static void open_page(int, siginfo_t *, void *)
{
    void *frames[8];
    int count = backtrace(frames, 8);
    Dl_info info;

    for (int i = 0; i < count; i++)
        if (dladdr(frames[i], &info) && info.dli_sname && !strncmp(info.dli_sname, "habit_", 6))
            puts(info.dli_sname);
    mprotect(page, 4096, PROT_READ);
}

FUNCTION void habit_recover()
{
    struct sigaction action = {};
    void *first;

    backtrace(&first, 1); /* Loads the unwinder. */
    action.sa_sigaction = open_page;
    action.sa_flags = SA_SIGINFO;
    sigaction(SIGSEGV, &action, nullptr);
    page = static_cast<int *>(mmap(nullptr, 4096, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
    habit_fault();
    NO_TAIL_CALL;
}

FUNCTION void habit_plugin()
{
    for (int round = 0; round < 3; round++) {
        void *plugin = dlopen(arguments[2], RTLD_NOW);

        reinterpret_cast<void (*)()>(dlsym(plugin, "plugin_work"))();
        dlclose(plugin);
    }
}

FUNCTION void habit_children()
{
    if (fork() == 0) {
        habit_mark();
        abort();
    }
    wait(nullptr);
    if (fork() == 0)
        execl(arguments[0], arguments[0], "habit_longjmp", nullptr);
    wait(nullptr);
    exit(0);
}

FUNCTION void habit_sleep()
{
    usleep(30000);
    NO_TAIL_CALL;
}

FUNCTION void habit_store()
{
    habit_sleep();
    habit_sleep();
    NO_TAIL_CALL;
}

FUNCTION void habit_request()
{
    habit_mark();
    habit_store();
    NO_TAIL_CALL;
}

FUNCTION void habit_hand_over()
{
    habit_mark();
    habit_sleep();
}

FUNCTION void habit_pong(int left);

/* NOLINTBEGIN(misc-no-recursion) */
FUNCTION void habit_ping(int left)
{
    sink = left;
    if (left)
        habit_pong(left - 1);
    else
        habit_jump();
}

FUNCTION void habit_pong(int left)
{
    sink = left;
    if (left)
        habit_ping(left - 1);
}
/* NOLINTEND(misc-no-recursion) */

FUNCTION void habit_relay()
{
    if (!setjmp(back)) // NOLINT(cert-err52-cpp)
        habit_ping(2);
    habit_pong(6);
    NO_TAIL_CALL;
}

FUNCTION void habit_flood_and_fork()
{
    habit_flood();
    if (fork() == 0) {
        habit_mark();
        abort();
    }
    wait(nullptr);
    exit(0);
}

FUNCTION void habit_late()
{
    habit_hand_over();
    habit_request();
    exit(0);
}

/* Its loop is within the bytes that a jump replaces, so it spins in generated code. */
FUNCTION void habit_spin(const volatile int *flag)
{
    while (!*flag)
        ;
}

FUNCTION void habit_hang()
{
    static volatile int never;

    printf("%d\n", getpid());
    fflush(stdout);
    habit_spin(&never);
    NO_TAIL_CALL;
}

FUNCTION void habit_exception()
{
    shop::serve();
    NO_TAIL_CALL;
}
}

/* Each ends in a crash, for the dump. */
int main(int, char **given)
{
    arguments = given;
    reinterpret_cast<void (*)()>(dlsym(RTLD_DEFAULT, arguments[1]))();
    fflush(stdout);
    abort();
}
