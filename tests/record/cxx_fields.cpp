// What test_cxx.py records.
#include <lastlap.h>

#include <atomic>
#include <string>
#include <string_view>
#include <utility>
#include <vector>
#if __cplusplus >= 202002L
#include <span>
#endif

enum class colour : unsigned char {
    red = 3
};

struct settings {
    static const int constant = 9; // It has no definition, and so no address.
    unsigned bits : 3;
};

static const std::string text = "hello world";
static const std::vector<uint16_t> numbers = {1, 2, 3};
static std::pair<int, std::pair<short, short>> pair{1, {2, 3}};

static void record()
{
    LAP_SPAN(__func__);
    const std::string_view view(text.data(), 5);
    std::atomic<int> atomic{7};
    settings flags{5};
#if __cplusplus >= 202002L
    const std::span<const uint16_t> range(numbers);
#else
    const auto &range = numbers;
#endif

    LAP_TRACE("texts", LAP_STR("string", text), LAP_STR("view", view),
              LAP_STR("temporary", std::string(40, 't')), LAP_STR("empty", std::string_view()),
              LAP_TEXT("counted", text.data() + 6, 3), LAP_TEXT("whole", view),
              LAP_TEXT("failed", text.data(), -1), LAP_TEXT("nul", "a\0b", 3));
    LAP_TRACE("numbers", LAP_U8("colour", colour::red), LAP_U8("bits", flags.bits),
              LAP_I32("atomic", atomic), LAP_I32("constant", settings::constant));
    LAP_PRINTF("printed", "%s, %s, %d", text, view, colour::red);
    LAP_TRACE("memory", LAP_BYTES("copy", range), LAP_REF("ref", range), LAP_REF_STR("c_str", text),
              LAP_REF_AS("pair", std::pair<int, std::pair<short, short>>, &pair));
    LAP_TRACE_EACH("each", i, view.size(), LAP_U8("c", view[i]));
}

int main()
{
    lap_start(nullptr);
    record();
    record();
    return lap_snapshot(nullptr);
}
