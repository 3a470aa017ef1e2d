/* Finding events in DPDK's buffers, against a model of its writer that remembers the truth. */
#include "dump/dpdk_buffer.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>

#include <cmocka.h>

enum {
    SIZE = 8192,
    CLASSES = 6,
    UNKNOWN = CLASSES
};

/* Near the end of the 48 bits, so that they wrap too. */
#define FIRST_COUNT ((UINT64_C(3) << 48) - 300000000)

enum payload {
    NOISE,
    SOME_HEADERS,
    ONLY_HEADERS
};

static const uint16_t sizes[] = {8, 16, 13, 24, 48, 100, 32};
static struct lap_dpdk_annex annex;

struct model {
    unsigned char bytes[SIZE], marks[SIZE / 8 + 1];
    uint64_t truth[SIZE / 8]; /* The counter of the whole event that starts there, or 0. */
    size_t offset;
    uint64_t counter;
    unsigned laps;
};

static uint64_t header_of(uint64_t id, uint64_t counter)
{
    return id << 48 | (counter & LAP_DPDK_TIME_MASK);
}

static void emit(struct model *model, unsigned id, enum payload payload)
{
    size_t at = (model->offset + 7) / 8 * 8;

    if (at + sizes[id] >= SIZE) {
        /* What the lap did not reach is two laps old. */
        memset(&model->truth[at / 8], 0, SIZE - at);
        at = 0;
        model->laps++;
    }
    model->counter += 100000 + random() % 100000;
    for (size_t i = 0; i < sizes[id]; i += 8) {
        bool mimic = payload == ONLY_HEADERS || (payload == SOME_HEADERS && random() % 4 == 0);
        uint64_t word = i == 0  ? header_of(id, model->counter)
                        : mimic ? header_of(random() % CLASSES, model->counter)
                                : (uint64_t)random() << 33 | random();

        memcpy(model->bytes + at + i, &word, sizes[id] - i < 8 ? sizes[id] - i : 8);
        model->truth[(at + i) / 8] = i == 0 ? model->counter : 0;
    }
    model->offset = at + sizes[id];
}

static struct lap_dpdk_copy copy_of(struct model *model)
{
    memset(model->marks, 0, sizeof model->marks);
    return (struct lap_dpdk_copy){&annex,        model->bytes, SIZE,        model->offset,
                                  model->offset, FIRST_COUNT,  model->marks};
}

/* Returns the size of the run, all of whose events must be real. */
static size_t check_run(struct model *model, struct lap_dpdk_run run)
{
    struct lap_dpdk_copy copy = copy_of(model);
    struct lap_dpdk_event event;

    for (size_t at = run.start; at < run.end; at = event.next) {
        assert_true(lap_dpdk_event_at(&copy, at, &event));
        assert_int_equal(event.counter, model->truth[at / 8]);
    }
    return run.end - run.start;
}

static struct lap_dpdk_runs find_runs(struct model *model)
{
    struct lap_dpdk_copy copy = copy_of(model);

    return lap_dpdk_find_runs(&copy);
}

static void check_every_moment(enum payload payload, size_t least_kept)
{
    struct model model = {.counter = FIRST_COUNT};

    for (int i = 0; i < 4000; i++) {
        emit(&model, random() % CLASSES, payload);

        struct lap_dpdk_runs runs = find_runs(&model);
        size_t kept = check_run(&model, runs.older) + check_run(&model, runs.newer);

        assert_false(runs.newer_cut);
        assert_true(runs.newer.start == 0 && runs.newer.end >= model.offset);
        if (model.laps == 0)
            assert_true(!runs.older_lost && runs.older.start == runs.older.end);
        else
            assert_true(kept >= least_kept);
    }
}

static void nearly_all_of_a_wrapped_buffer_is_kept(void **state)
{
    (void)state;
    check_every_moment(NOISE, SIZE - 3 * 104);
}

static void fields_that_look_like_headers_never_become_events(void **state)
{
    (void)state;
    check_every_moment(SOME_HEADERS, SIZE - 1024);
    check_every_moment(ONLY_HEADERS, 0);
}

static void a_lap_with_two_readings_is_reported_lost(void **state)
{
    struct model model = {.counter = FIRST_COUNT};

    (void)state;
    /* Each event's field is the header of one like it, so the lap also reads from there. */
    while (model.laps == 0 || model.offset < 1000) {
        emit(&model, 1, NOISE);
        memcpy(model.bytes + model.offset - 8, model.bytes + model.offset - 16, 8);
    }
    memcpy(model.bytes + SIZE - 16, model.bytes + SIZE - 24, 8);

    struct lap_dpdk_runs runs = find_runs(&model);
    assert_true(runs.older_lost && runs.older.start == runs.older.end);
}

static void an_event_that_is_not_written_yet_is_left_out(void **state)
{
    struct model model = {.counter = FIRST_COUNT};

    (void)state;
    while (model.laps == 0 || model.offset < 1000)
        emit(&model, 1, NOISE);
    model.offset += sizes[1];

    struct lap_dpdk_runs runs = find_runs(&model);
    assert_int_equal(runs.newer.end, model.offset - sizes[1]);
    assert_false(runs.newer_cut);
}

static void decoding_resumes_after_an_unknown_event(void **state)
{
    struct model model = {.counter = FIRST_COUNT};

    (void)state;
    for (int i = 0; i < 101; i++)
        emit(&model, i == 50 ? UNKNOWN : 3, NOISE);

    struct lap_dpdk_runs runs = find_runs(&model);
    assert_true(runs.newer_cut);
    assert_int_equal(check_run(&model, runs.newer), 50 * sizes[3]);
    assert_true(check_run(&model, runs.resumed) >= (size_t)40 * sizes[3]);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(nearly_all_of_a_wrapped_buffer_is_kept),
        cmocka_unit_test(fields_that_look_like_headers_never_become_events),
        cmocka_unit_test(a_lap_with_two_readings_is_reported_lost),
        cmocka_unit_test(an_event_that_is_not_written_yet_is_left_out),
        cmocka_unit_test(decoding_resumes_after_an_unknown_event),
    };

    for (size_t id = 0; id < CLASSES; id++)
        annex.classes[id].size = sizes[id];
    return cmocka_run_group_tests(tests, NULL, NULL);
}
