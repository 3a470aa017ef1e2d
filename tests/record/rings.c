/* Scenarios for test_rings.py. They dump thousands of times, so they read the dumps themselves. */
#include "record/api.h"
#include "scenario.h"

#include <lastlap/read.h>

#include <ftw.h>
#include <sys/mman.h>

/* The events of one name, which must have a field `i` that counts up without a gap. */
struct run {
    const char *name;
    uint64_t count, last;
};

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *place)
{
    (void)status, (void)type, (void)place;
    return remove(path);
}

static void check_event(const struct lap_event *event, struct run *runs, size_t count)
{
    uint64_t i, twice;

    CHECK(lap_event_kind_of(event) != LAP_EVENT_LOSS);
    for (struct run *run = runs; run < runs + count; run++) {
        if (!is(lap_event_name(event), run->name))
            continue;
        CHECK(lap_field_uint(lap_event_field(event, "i"), &i));
        CHECK(!run->count++ || i == run->last + 1);
        CHECK(!lap_field_uint(lap_event_field(event, "twice"), &twice) || twice == 2 * i);
        run->last = i;
    }
}

/* Dumps, fills in the runs and removes the dump. Any loss or damage fails. */
static void dump_and_check(struct run *runs, size_t count)
{
    const char *folder = getenv("LASTLAP_DIR");
    const struct lap_event *event;
    struct lap_reader *reader;
    int status;

    snapshot();
    CHECK(folder && lap_reader_open(folder, &reader, NULL) == 0);
    while ((status = lap_reader_next(reader, &event, NULL)) == 1)
        check_event(event, runs, count);
    CHECK(status == 0 && lap_reader_damage(reader, NULL) == 0);
    lap_reader_close(reader);
    CHECK(nftw(folder, remove_entry, 8, FTW_DEPTH | FTW_PHYS) == 0);
}

/* Dumps after each event of a whole lap, and prints the shortest history. Sizes are odd. */
SCENARIO(every_offset)
{
    static const char padding[] = "0123456789012345678901234567890123456";
    uint64_t shortest = UINT64_MAX;

    start();
    for (uint64_t i = 0; i < 2000; i++) {
        struct run run = {"tick"};

        LAP_TRACE("tick", LAP_U64("i", i), LAP_U64("twice", 2 * i),
                  LAP_STR("pad", padding + i % 37));
        if (i < 1200)
            continue;
        dump_and_check(&run, 1);
        CHECK(run.last == i);
        shortest = run.count < shortest ? run.count : shortest;
    }
    printf("%lu\n", shortest);
}

static void tick(uint64_t i)
{
    LAP_TRACE("tick", LAP_U64("i", i));
}

static ptrdiff_t room(void)
{
    return (ptrdiff_t)(lap_thread_writer_->limit - *lap_thread_writer_->published);
}

/* History is shortest just after a packet is replaced; prints the shortest over a lap. */
SCENARIO(every_packet)
{
    uint64_t i = 0, shortest = UINT64_MAX;

    start();
    while (i < 70000)
        tick(i++);
    for (int packet = 0; packet < 16; packet++) {
        struct run run = {"tick"};

        for (ptrdiff_t before = PTRDIFF_MAX; room() < before; tick(i++))
            before = room();
        dump_and_check(&run, 1);
        CHECK(run.last == i - 1);
        shortest = run.count < shortest ? run.count : shortest;
    }
    printf("%lu\n", shortest);
}

#ifdef __x86_64__

enum {
    TRAP_FLAG = 0x100
};

static uint64_t committed, injected, steps;
static bool injecting, checking;

__attribute__((noinline)) static void stepped(uint64_t i)
{
    LAP_TRACE("stepped", LAP_U64("i", i), LAP_U64("twice", 2 * i), LAP_STR("text", "abc"));
}

/* Most instructions store nothing there, and the same bytes would give the same dump. */
static bool rings_have_changed(void)
{
    static struct {
        char entry[sizeof(struct lap_ring)];
        char packets[LAP_MIN_RING];
    } seen[2];
    bool changed = false;

    for (size_t i = 0; i < 2; i++) {
        const struct lap_ring *entry =
            (const struct lap_ring *)(void *)lap_arena_()->first_parts[LAP_TABLE_RINGS] + i;
        const void *packets = (const void *)entry->place.address;

        CHECK(entry->place.packet_count * LAP_PACKET_SIZE == sizeof seen->packets);
        changed |= memcmp(seen[i].entry, (const char *)entry, sizeof *entry) != 0 ||
                   memcmp(seen[i].packets, packets, sizeof seen->packets) != 0;
        memcpy(seen[i].entry, entry, sizeof *entry);
        memcpy(seen[i].packets, packets, sizeof seen->packets);
    }
    return changed;
}

static void on_step(int number, siginfo_t *info, void *context)
{
    struct run runs[] = {{"stepped"}, {"injected"}};

    (void)number, (void)info, (void)context;
    steps++;
    if (injecting)
        LAP_TRACE("injected", LAP_U64("i", injected), LAP_U64("twice", 2 * injected));
    injected += injecting;
    if (!checking || !rings_have_changed())
        return;
    dump_and_check(runs, 1 + injecting);
    /* The event is there whole or not at all, and once there it stays. */
    CHECK(runs[0].last == committed || runs[0].last == committed + 1);
    CHECK(!injecting || runs[1].last == injected - 1);
    committed = runs[0].last;
}

static void step_through(uint64_t i)
{
    __builtin_ia32_writeeflags_u64(__builtin_ia32_readeflags_u64() | TRAP_FLAG);
    stepped(i);
    __builtin_ia32_writeeflags_u64(__builtin_ia32_readeflags_u64() & ~(uint64_t)TRAP_FLAG);
}

static void fault_in_record(int number, siginfo_t *info, void *context)
{
    (void)number, (void)context;
    LAP_TRACE("warm up");
    mprotect(info->si_addr, 4096, PROT_READ);
}

/*
 * Setting up blocks signals, and the kernel kills a process that blocks a trap: get it done first.
 */
static void warm_up(void)
{
    void *page = map_pages(1);

    mprotect(page, 4096, PROT_NONE);
    handle(SIGSEGV, fault_in_record, 0, NULL);
    LAP_TRACE("warm up", LAP_BYTES("page", page, 1));
    stepped(0);
}

/* Traps after every instruction of a tracepoint, inline or replacing a packet. */
SCENARIO(single_step)
{
    uint64_t i = 0;

    start();
    warm_up();
    handle(SIGTRAP, on_step, 0, NULL);
    injecting = is(argument, "injecting");
    /* Until it has proved frequent, an event is not inline. */
    while (i < 300)
        stepped(committed = ++i);
    checking = true;
    step_through(++i);
    CHECK(committed == i);
    /* The handler's own events use up room, so only some of these end the packet in our code. */
    for (ptrdiff_t left = injecting ? 2000 : 29; left >= 29; left -= 56) {
        struct run runs[] = {{"stepped"}, {"injected"}};

        do
            stepped(++i);
        while (room() >= left || room() + 29 < left);
        committed = i;
        checking = !injecting;
        step_through(++i);
        dump_and_check(runs, 1);
        CHECK(runs[0].last == i && runs[0].count > 100);
    }
    printf("%lu\n", steps);
}

#endif
