/*
 * Modules that came from dlopen(). Another may take the place of one that was closed, with the same
 * addresses and even the same link map, so they are told apart by their build-id.
 */
#include "record/unwind/modules.h"

#include <dlfcn.h>
#include <errno.h>
#include <link.h>
#include <stdatomic.h>

#include "base/macros.h"

static void (*report_module)(uintptr_t address);

void lap_unwind_plugins_init(void (*module_seen)(uintptr_t address))
{
    report_module = module_seen;
}

#if defined(DLFO_EH_SEGMENT_TYPE) && !defined(LAP_WITHOUT_DL_FIND_OBJECT)

#define SLOT_BITS 8
#define SLOTS (1U << SLOT_BITS)
#define SLOTS_TRIED 8
#define SMALLEST_PAGE 4096
#define GOLDEN_RATIO 0x9e3779b97f4a7c15U

/*
 * A load that has been reported. Nobody waits for a slot: one that is being written is passed by.
 */
static struct slot {
    _Atomic uint64_t version; /* Odd while it is being written. */
    _Atomic uint64_t start, end, identity, first_key;
} slots[SLOTS];

struct load {
    uint64_t start, end, identity, first_key;
};

static uint64_t mix(uint64_t hash, uint64_t word)
{
    hash = (hash ^ word) * GOLDEN_RATIO;
    return hash ^ hash >> 32;
}

static uint64_t mix_bytes(uint64_t hash, struct lap_cursor bytes)
{
    while (lap_cursor_left(&bytes) >= sizeof(uint64_t))
        hash = mix(hash, lap_cursor_u64(&bytes));
    while (lap_cursor_left(&bytes))
        hash = mix(hash, lap_cursor_u8(&bytes));
    return hash;
}

static struct lap_cursor build_id_among(struct lap_cursor notes)
{
    for (Elf64_Nhdr note; lap_cursor_copy(&notes, &note, sizeof(note));) {
        const uint8_t *name = lap_cursor_take(&notes, LAP_ROUND_UP((uint64_t)note.n_namesz, 4));
        struct lap_cursor id = lap_cursor_slice(&notes, LAP_ROUND_UP((uint64_t)note.n_descsz, 4));

        if (note.n_type == NT_GNU_BUILD_ID && name && note.n_namesz == sizeof(ELF_NOTE_GNU) &&
            memcmp(name, ELF_NOTE_GNU, sizeof(ELF_NOTE_GNU)) == 0)
            return id;
    }
    return lap_cursor_over(NULL, 0);
}

/* Empty if there is none. */
static struct lap_cursor build_id_of(const struct dl_find_object *object)
{
    const Elf64_Ehdr *file = object->dlfo_map_start;
    struct lap_cursor id = lap_cursor_over(NULL, 0);

    if (memcmp(file->e_ident, ELFMAG, SELFMAG) != 0 ||
        file->e_phoff + file->e_phnum * sizeof(Elf64_Phdr) > SMALLEST_PAGE)
        return id;

    const Elf64_Phdr *segments = (const void *)((const char *)file + file->e_phoff);
    for (size_t i = 0; i < file->e_phnum && id.size == 0; i++)
        if (segments[i].p_type == PT_NOTE && segments[i].p_vaddr)
            id = build_id_among(
                lap_cursor_over((const void *)(object->dlfo_link_map->l_addr + segments[i].p_vaddr),
                                segments[i].p_memsz));
    return id;
}

static bool read_slot(struct slot *slot, struct load *out)
{
    /* Acquire: write_slot() releases the version after the fields. */
    uint64_t version = atomic_load_explicit(&slot->version, memory_order_acquire);

    out->start = atomic_load_explicit(&slot->start, memory_order_relaxed);
    out->end = atomic_load_explicit(&slot->end, memory_order_relaxed);
    out->identity = atomic_load_explicit(&slot->identity, memory_order_relaxed);
    out->first_key = atomic_load_explicit(&slot->first_key, memory_order_relaxed);
    /* Pairs with the fence in write_slot(): after a newer field comes a newer version. */
    atomic_thread_fence(memory_order_acquire);
    return version % 2 == 0 &&
           version == atomic_load_explicit(&slot->version, memory_order_relaxed);
}

static void write_slot(struct slot *slot, const struct load *load)
{
    uint64_t version = atomic_load_explicit(&slot->version, memory_order_relaxed);

    if (version % 2 || !atomic_compare_exchange_strong(&slot->version, &version, version + 1))
        return;
    atomic_thread_fence(memory_order_release);
    atomic_store_explicit(&slot->start, load->start, memory_order_relaxed);
    atomic_store_explicit(&slot->end, load->end, memory_order_relaxed);
    atomic_store_explicit(&slot->identity, load->identity, memory_order_relaxed);
    atomic_store_explicit(&slot->first_key, load->first_key, memory_order_relaxed);
    atomic_store_explicit(&slot->version, version + 2, memory_order_release);
}

static struct slot *slot_for(const struct load *load, unsigned attempt)
{
    return &slots[((load->start * GOLDEN_RATIO >> (64 - SLOT_BITS)) + attempt) % SLOTS];
}

static bool recall(struct load *load)
{
    for (unsigned attempt = 0; attempt < SLOTS_TRIED; attempt++) {
        struct load known;

        if (read_slot(slot_for(load, attempt), &known) && known.start == load->start &&
            known.end == load->end && known.identity == load->identity) {
            load->first_key = known.first_key;
            return true;
        }
    }
    return false;
}

static void remember(const struct load *load)
{
    struct load known;
    unsigned attempt = 0;

    /* Those whose place it took must be reported again if they come back. */
    for (unsigned i = 0; i < SLOTS; i++)
        if (read_slot(&slots[i], &known) && known.start < load->end && load->start < known.end)
            write_slot(&slots[i], &(struct load){0});
    while (attempt < SLOTS_TRIED - 1 &&
           !(read_slot(slot_for(load, attempt), &known) && known.start == 0))
        attempt++;
    write_slot(slot_for(load, attempt), load);
}

bool lap_unwind_plugin_at(uintptr_t address, struct lap_unwind_module *out)
{
    struct dl_find_object object;

    if (_dl_find_object((void *)address, &object) != 0)
        return false;

    struct load load = {(uintptr_t)object.dlfo_map_start, (uintptr_t)object.dlfo_map_end};
    struct lap_cursor id = build_id_of(&object);
    const char *path = object.dlfo_link_map->l_name;

    /* A path is enough to report it by, but the file may have been rebuilt: it gets no keys. */
    load.identity = mix_bytes((uintptr_t)object.dlfo_eh_frame,
                              id.size ? id : lap_cursor_over(path, strlen(path)));
    if (!recall(&load)) {
        int saved_errno = errno;

        /* First, so that no other thread finds it remembered and not yet reported. */
        if (report_module)
            report_module(address);
        errno = saved_errno;
        load.first_key = id.size ? lap_unwind_take_keys(load.end - load.start) : 0;
        remember(&load);
    }
    *out = (struct lap_unwind_module){load.start, load.end - load.start, load.first_key,
                                      lap_eh_index_of_header((uintptr_t)object.dlfo_eh_frame)};
    return true;
}

#else

/* Before glibc 2.35 the loader cannot be asked without its lock. Frame pointers have to do. */
bool lap_unwind_plugin_at(uintptr_t address, struct lap_unwind_module *out)
{
    (void)address;
    (void)out;
    return false;
}

#endif
