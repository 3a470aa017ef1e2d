// Code of many shapes, whose every address the tests look up. It is never run.
#include <algorithm>
#include <cstdio>
#include <cstdlib>

namespace shop
{
namespace
{
__attribute__((noinline)) int hidden(int x)
{
    return std::printf("%d", x) + 1;
}
} // namespace

template <typename T> struct Basket {
    T items[8]; // NOLINT(misc-non-private-member-variables-in-classes)

    __attribute__((noinline)) T total(int count) const
    {
        T sum = 0;

        std::for_each(items, items + count, [&](T item) { sum += hidden(item); });
        if (__builtin_expect(sum < 0, 0))
            std::abort();
        return sum;
    }
};
} // namespace shop

int main(int argc, char **)
{
    shop::Basket<int> basket = {{argc, 2, 3}};

    return basket.total(argc);
}
