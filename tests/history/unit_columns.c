#include "history/column.h"
#include "history/columns.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

static uint8_t original[LAP_RECORDS_ROOM], records[LAP_RECORDS_ROOM], packed[LAP_COLUMNS_ROOM];

/* Any layout must do, even one that does not add up. */
static void describe(void *context, const uint8_t *record, size_t size, struct lap_row_layout *out)
{
    (void)context;
    size -= 4;
    out->clocked = size >= 4 && record[2] % 2;
    for (size_t width = 4; size >= width && out->count < LAP_MAX_COLUMNS - 1;
         width = 1U << rand() % 4) {
        out->widths[out->count++] = (uint16_t)width;
        size -= width;
    }
    if (size && record[2] % 7)
        out->widths[out->count++] = (uint16_t)(LAP_RAW_COLUMN | size);
}

static void make_records(size_t size, unsigned kinds, unsigned longest)
{
    for (size_t i = 0, spread = 1 + (size_t)rand() % 256; i < size; i++)
        original[i] = (uint8_t)((size_t)rand() % spread - i % 2);
    for (size_t at = 0, length; at + 4 <= size && rand() % 20000; at += length) {
        uint32_t id = (unsigned)rand() % kinds;

        length = 4 + id * 37 % longest;
        memcpy(original + at, &(uint32_t){id << 16 | (uint32_t)length}, 4);
    }
}

static void any_bytes_come_back(void **state)
{
    struct lap_columns *work = lap_columns_new();

    (void)state;
    srand(1);
    for (int round = 0; round < 400; round++) {
        size_t size = round % 4 ? (size_t)rand() % LAP_MAX_PACKET_SIZE : LAP_MAX_PACKET_SIZE - 64;

        make_records(size, 1U << rand() % 11, 1U << rand() % 10);
        memcpy(records, original, size);

        size_t packed_size = lap_columns_pack(work, records, size, describe, NULL, packed);
        assert_in_range(packed_size, 3, sizeof packed);
        memset(records, 0xee, sizeof records);
        assert_true(lap_columns_unpack(work, packed, packed_size, records, size));
        assert_memory_equal(records, original, size);
        assert_false(lap_columns_unpack(work, packed, packed_size - 1, records, size));
    }
    free(work);
}

enum {
    ROWS = 500
};

static uint64_t any_number(void)
{
    return ((uint64_t)rand() << 42 ^ (uint64_t)rand() << 21 ^ (uint64_t)rand()) >> rand() % 64;
}

/* Packs the low bytes of each value, checks that they come back, and returns the packed size. */
static size_t round_trip(const uint64_t values[ROWS], unsigned width)
{
    uint64_t work[ROWS], copy[ROWS];
    uint16_t rows[ROWS];
    const struct lap_column column = {(uint8_t *)copy, rows, ROWS, width};

    for (size_t i = 0; i < ROWS; i++)
        rows[i] = (uint16_t)(i * sizeof *values);
    memcpy(copy, values, sizeof copy);

    size_t size = (size_t)(lap_column_pack_numbers(column, work, packed) - packed);
    struct lap_cursor in = lap_cursor_over(packed, size);
    for (size_t i = 0; i < ROWS; i++)
        memset(&copy[i], 0xee, width);
    assert_true(lap_column_unpack_numbers(column, work, &in));
    assert_int_equal(lap_cursor_left(&in), 0);
    assert_memory_equal(copy, values, sizeof copy);
    return size;
}

static void numbers_with_any_stride_come_back(void **state)
{
    uint64_t values[ROWS];

    (void)state;
    srand(2);
    for (int round = 0; round < 4000; round++) {
        uint64_t base = any_number(), stride = any_number(), spread = any_number() + 1;

        for (size_t i = 0; i < ROWS; i++)
            values[i] = base + stride * (round % 3 ? any_number() % spread : i * spread);
        values[rand() % ROWS] += (uint64_t)(round % 5 == 0);
        round_trip(values, 1U << round % 4);
    }
}

static void a_pointer_into_a_pool_takes_a_byte(void **state)
{
    uint64_t values[ROWS];

    (void)state;
    srand(3);
    for (size_t i = 0; i < ROWS; i++)
        values[i] = UINT64_C(0x7f0012345678) + UINT64_C(2368) * (unsigned)(rand() % 128);
    assert_in_range(round_trip(values, 8), ROWS, ROWS + 20);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(any_bytes_come_back),
        cmocka_unit_test(numbers_with_any_stride_come_back),
        cmocka_unit_test(a_pointer_into_a_pool_takes_a_byte),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
