// A program that knows nothing of lastlap, and dies of an exception as its argument says.
#include <coroutine>
#include <cstring>
#include <exception>
#include <future>
#include <stdexcept>
#include <thread>

namespace app
{

struct Tag {
    virtual ~Tag() = default;
};

struct Refused : Tag, virtual std::runtime_error {
    Refused() : std::runtime_error("no such account")
    {
    }
};

const char *kind;

[[gnu::noinline]] void parse()
{
    if (!std::strcmp(kind, "int"))
        throw 42;
    throw std::out_of_range("field 9 of 3");
}

[[gnu::noinline]] void charge()
{
    throw Refused();
}

[[gnu::noinline]] void work()
{
    std::strcmp(kind, "charge") ? parse() : charge();
    asm volatile("");
}

[[gnu::noinline]] void throw_and_catch()
{
    try {
        throw std::logic_error("caught, and long forgotten");
    } catch (const std::exception &) {
    }
}

struct Task {
    struct promise_type {
        Task get_return_object()
        {
            return {};
        }
        std::suspend_never initial_suspend()
        {
            return {};
        }
        std::suspend_never final_suspend() noexcept
        {
            return {};
        }
        void return_void()
        {
        }
        void unhandled_exception()
        {
            std::terminate();
        }
    };
};

Task work_in_coroutine()
{
    work();
    co_return;
}

} // namespace app

// NOLINTNEXTLINE(bugprone-exception-escape)
int main(int argc, char **argv)
{
    const char *where = argv[argc - 2];

    app::kind = argv[argc - 1];
    app::throw_and_catch();
    if (!std::strcmp(where, "abort"))
        std::abort();
    // Never thrown, and at the address of the one above.
    if (!std::strcmp(where, "made"))
        std::rethrow_exception(std::make_exception_ptr(std::logic_error("made")));
    if (!std::strcmp(where, "thread"))
        std::thread(app::work).join();
    if (!std::strcmp(where, "future"))
        std::async(std::launch::async, app::work).get();
    if (!std::strcmp(where, "coroutine"))
        app::work_in_coroutine();
    app::work();
}
