/* The map, the pool and the cursor, against plain models on seeded input. */
#include "base/cursor.h"
#include "base/macros.h"
#include "base/map.h"
#include "base/pool.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>

#include <cmocka.h>

static void the_map_agrees_with_an_array(void **state)
{
    static char values[2];
    char *model[300] = {0};
    struct lap_map map = {0};
    unsigned seed = 1;

    (void)state;
    for (int step = 0; step < 50000; step++) {
        size_t index = rand_r(&seed) % LAP_COUNT(model), count = 0;
        /* Keys that differ only at the top, and 0, which must not be taken for a free slot. */
        uint64_t key = (uint64_t)index << 55;

        assert_ptr_equal(lap_map_get(&map, key), model[index]);
        if (rand_r(&seed) % 2) {
            model[index] = &values[step % 2];
            assert_true(lap_map_put(&map, key, model[index]));
        } else {
            assert_ptr_equal(lap_map_remove(&map, key), model[index]);
            model[index] = NULL;
        }
        LAP_MAP_FOR (slot, &map) {
            assert_ptr_equal(slot->value, model[slot->key >> 55]);
            count++;
        }
        assert_int_equal(map.count, count);
    }
    lap_map_free(&map);
}

static void pieces_of_a_pool_are_zeroed_and_never_overlap(void **state)
{
    struct lap_pool pool = {0};
    unsigned seed = 2;

    (void)state;
    for (int round = 0; round < 3; round++) {
        uint8_t *pieces[200];
        size_t sizes[LAP_COUNT(pieces)];

        for (size_t i = 0; i < LAP_COUNT(pieces); i++) {
            sizes[i] = 1 + rand_r(&seed) % (i % 20 ? 100 : 200000);
            pieces[i] = lap_pool_alloc(&pool, sizes[i], 1);
            assert_int_equal((uintptr_t)pieces[i] % sizeof(void *), 0);
            assert_int_equal(pieces[i][0] | pieces[i][sizes[i] - 1], 0);
            memset(pieces[i], (int)i + 1, sizes[i]);
        }
        for (size_t i = 0; i < LAP_COUNT(pieces); i++)
            assert_true(pieces[i][0] == i + 1 && pieces[i][sizes[i] - 1] == i + 1);
        lap_pool_reset(&pool);
    }
    assert_null(lap_pool_alloc(&pool, SIZE_MAX / 2, 4));
    lap_pool_free(&pool);
}

static void a_cursor_reads_both_byte_orders_and_stays_inside(void **state)
{
    struct lap_cursor cursor = lap_cursor_over("\1\2\3\4\5no end", 11);

    (void)state;
    assert_int_equal(lap_cursor_u16(&cursor), 0x0201);
    cursor.big_endian = true;
    assert_int_equal(lap_cursor_uint(&cursor, 3), 0x030405);
    assert_false(cursor.overrun);
    assert_null(lap_cursor_string(&cursor));
    assert_true(cursor.overrun && cursor.position == cursor.size);

    assert_true(lap_cursor_seek(&cursor, 4));
    assert_true(lap_cursor_slice(&cursor, UINT64_MAX).overrun);
    assert_int_equal(lap_cursor_u8(&cursor), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_map_agrees_with_an_array),
        cmocka_unit_test(pieces_of_a_pool_are_zeroed_and_never_overlap),
        cmocka_unit_test(a_cursor_reads_both_byte_orders_and_stays_inside),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
