/* new and delete in their forms: as a program, and as a plugin of a C program. */
#include <cstdint>
#include <cstdlib>
#include <new>

namespace
{

template <std::size_t size, std::size_t alignment = 1> struct alignas(alignment) Bytes {
    char bytes[size];
};

template <class T> T *escape(T *pointer)
{
    __asm__ volatile("" : "+r"(pointer) : : "memory");
    return pointer;
}

int handled;

void give_up()
{
    handled++;
    std::set_new_handler(nullptr);
}

bool runs_out()
{
    std::size_t size = PTRDIFF_MAX / 2;

    escape(&size);
    std::set_new_handler(give_up);
    try {
        delete[] escape(new char[size]);
    } catch (const std::bad_alloc &) {
        return handled == 1;
    }
    return false;
}

} // namespace

extern "C" __attribute__((visibility("default"), noinline)) void use_operators()
{
    if (!runs_out())
        std::exit(3);
    delete escape(new Bytes<2001>);
    delete[] escape(new char[2002]);
    delete escape(new (std::nothrow) Bytes<2003>);
    delete escape(new Bytes<2048, 256>);
    std::free(escape(std::malloc(2005)));
    std::abort();
}

int main()
{
    use_operators();
}
