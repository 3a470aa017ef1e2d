// C++ functions, which probes name without their parameters. It ends by abort(), for the dump.
#include <cstdlib>
#include <string>

#ifdef __clang__
#define SUBJECT __attribute__((noinline))
#else
#define SUBJECT __attribute__((noipa))
#endif

static volatile long sink;

namespace net
{

enum class Phase : unsigned char {
    closed,
    open = 200
};

int connections = 4;

// NOLINTBEGIN(misc-non-private-member-variables-in-classes): plain members are what is probed.
struct Base {
    virtual ~Base() = default;
    long id = 17;
};

struct Conn : Base {
    static int limit;
    int port = 80;
    Phase phase = Phase::open;

    SUBJECT int send(int size)
    {
        sink = size;
        return port + size;
    }

    SUBJECT int send(const std::string &text, int flags)
    {
        sink = flags;
        return static_cast<int>(text.size()) + port;
    }
};

// NOLINTEND(misc-non-private-member-variables-in-classes)

int Conn::limit = 64;

template <class T> SUBJECT T larger(T first, T second)
{
    sink = 0;
    return first < second ? second : first;
}

// NOLINTNEXTLINE(performance-unnecessary-value-param): how a class is passed is the point.
SUBJECT std::string greet(std::string name, int times)
{
    sink = times;
    return name + "!";
}

} // namespace net

int main(int count, char **)
{
    net::Conn conn;

    sink = conn.send(10 * count);
    sink = conn.send(std::string("hello"), 3 * count);
    sink = net::larger(count, 5);
    sink = static_cast<long>(net::larger(2.5 * count, 1.0));
    sink = static_cast<long>(net::greet("you", 2 * count).size()) + net::connections +
           net::Conn::limit;
    abort();
}
