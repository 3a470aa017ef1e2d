#include "timeline/memory.h"

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

enum {
    BASE = 0x1000,
    SPACE = 512,
    ABSENT = -1
};

static void check_against(const struct lap_saved_memory *memory, const int *model)
{
    for (size_t start = 0; start < SPACE; start++) {
        uint8_t bytes[SPACE];
        size_t size = lap_saved_memory_read(memory, BASE + start, bytes, sizeof bytes);

        assert_true(start + size == SPACE || model[start + size] == ABSENT);
        for (size_t i = 0; i < size; i++)
            assert_int_equal(bytes[i], model[start + i]);
    }
}

static void reads_give_the_last_bytes_added_and_stop_at_gaps(void **state)
{
    (void)state;
    for (unsigned round = 0, seed = 1; round < 100; round++) {
        LAP_SCOPED(lap_saved_memory_free) struct lap_saved_memory memory = {0};
        int model[SPACE];

        memset(model, ABSENT, sizeof model);
        for (unsigned added = 0; added < round; added++) {
            uint8_t bytes[24];
            size_t size = rand_r(&seed) % sizeof bytes, start = rand_r(&seed) % (SPACE - size + 1);

            for (size_t i = 0; i < size; i++)
                model[start + i] = bytes[i] = (uint8_t)rand_r(&seed);
            assert_int_equal(lap_saved_memory_add(&memory, BASE + start, bytes, size, NULL), 0);
            if (added == round / 2)
                assert_int_equal(lap_saved_memory_seal(&memory, NULL), 0);
        }
        assert_int_equal(lap_saved_memory_seal(&memory, NULL), 0);
        check_against(&memory, model);
    }
}

static void memory_does_not_wrap_round_the_address_space(void **state)
{
    LAP_SCOPED(lap_saved_memory_free) struct lap_saved_memory memory = {0};
    char bytes[8];

    (void)state;
    assert_int_equal(lap_saved_memory_add(&memory, UINT64_MAX - 2, "abcdefgh", 8, NULL), 0);
    assert_int_equal(lap_saved_memory_seal(&memory, NULL), 0);
    assert_int_equal(lap_saved_memory_read(&memory, UINT64_MAX - 2, bytes, sizeof bytes), 2);
    assert_int_equal(lap_saved_memory_read(&memory, 0, bytes, sizeof bytes), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(reads_give_the_last_bytes_added_and_stop_at_gaps),
        cmocka_unit_test(memory_does_not_wrap_round_the_address_space),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
