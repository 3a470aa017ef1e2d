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

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(any_bytes_come_back)};

    return cmocka_run_group_tests(tests, NULL, NULL);
}
