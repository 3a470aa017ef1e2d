#include "arena/digest.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>

#include <cmocka.h>

enum {
    LONGEST = 130
};

static int compare(const void *left, const void *right)
{
    uint32_t a = *(const uint32_t *)left, b = *(const uint32_t *)right;

    return (a > b) - (a < b);
}

static size_t count_collisions(uint32_t *digests, size_t count)
{
    size_t collisions = 0;

    qsort(digests, count, sizeof *digests, compare);
    for (size_t i = 1; i < count; i++)
        collisions += digests[i] == digests[i - 1];
    return collisions;
}

static void every_bit_of_every_size_counts(void **state)
{
    (void)state;
    for (int fill = 0; fill <= 0xff; fill += 0xff) {
        for (size_t size = 1; size <= LONGEST; size++) {
            unsigned char *bytes = test_malloc(size);
            uint32_t original = lap_digest(memset(bytes, fill, size), size);

            assert_int_not_equal(lap_digest(bytes, size - 1), original);
            for (size_t bit = 0; bit < 8 * size; bit++) {
                bytes[bit / 8] ^= 1U << bit % 8;
                assert_int_not_equal(lap_digest(bytes, size), original);
                bytes[bit / 8] ^= 1U << bit % 8;
            }
            test_free(bytes);
        }
    }
}

/* Of 2^17 random numbers, two pairs are equal on average. */
static void counters_in_blank_blocks_collide_only_by_chance(void **state)
{
    static const size_t sizes[] = {4, 8, 12, 24, 64, LONGEST};
    static uint32_t digests[1 << 17];

    (void)state;
    for (size_t s = 0; s < sizeof sizes / sizeof *sizes; s++) {
        for (uint32_t i = 0; i < sizeof digests / sizeof *digests; i++) {
            unsigned char block[LONGEST] = {0};
            uint32_t counter = i / 2 + 1;

            memcpy(block + (i % 2 ? sizes[s] - sizeof i : 0), sizes[s] == 4 ? &i : &counter,
                   sizeof i);
            digests[i] = lap_digest(block, sizes[s]);
        }
        assert_in_range(count_collisions(digests, sizeof digests / sizeof *digests), 0, 10);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_bit_of_every_size_counts),
        cmocka_unit_test(counters_in_blank_blocks_collide_only_by_chance),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
