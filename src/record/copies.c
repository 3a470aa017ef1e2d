#include "record/copies.h"

#include "base/cursor.h"
#include "base/macros.h"
#include "record/crash.h"

#include <dlfcn.h>
#include <link.h>

#define NOTE_OWNER "lastlap"

static struct lap_arena *own_arena(void)
{
    struct lap_session *session = lap_session();

    return session ? session->arena : NULL;
}

static void *emit_values(struct lap_site_ *site, struct lap_value_ *values, uintptr_t frame,
                         const struct lap_unwind_start *caller)
{
    lap_emit(&(struct lap_emission){site, values, .frame = frame, .caller = caller});
    return NULL;
}

static lap_appender *_Atomic appender;

__attribute__((used)) const struct lap_copy lap_this_copy = {
    .size = sizeof(struct lap_copy),
    .unregistered = &lap_unregistered_,
    .started = &lap_recorder.started,
    .start = lap_recorder_start,
    .snapshot = lap_recorder_snapshot,
    .crash = lap_recorder_crash,
    .heartbeat = lap_recorder_heartbeat,
    .idle = lap_recorder_idle,
    .secret = lap_recorder_secret,
    .register_site = lap_site_register,
    .emit = emit_values,
    .emit_with = lap_emit,
    .prepare_thread = lap_writer_prepare,
    .watch = lap_extra_watch,
    .arena = own_arena,
    .leaving = lap_recorder_leaving,
    .backtrace = lap_put_backtrace,
    .annotate = lap_recorder_annotate,
    .panic = lap_recorder_panic,
    .annex = lap_session_annex,
    .add_schema = lap_site_add_schema,
    .hooks = &lap_own_hooks,
    .appender = &appender,
};

/* Its content is the distance to lap_this_copy, which the linker works out. */
__asm__(".pushsection .note.lastlap, \"a\", %note\n"
        ".balign 4\n"
        ".long 8, 4, 1\n"
        ".asciz \"" NOTE_OWNER "\"\n"
        ".long lap_this_copy - .\n"
        ".popsection\n");

const struct lap_copy *lap_first_copy;

static const struct lap_copy *find_in_notes(struct lap_cursor notes, size_t alignment)
{
    while (lap_cursor_left(&notes)) {
        uint64_t owner_size = lap_cursor_u32(&notes), size = lap_cursor_u32(&notes);
        uint32_t type = lap_cursor_u32(&notes);
        const uint8_t *owner = lap_cursor_take(&notes, owner_size);

        lap_cursor_seek(&notes, LAP_ROUND_UP(notes.position, alignment));
        if (owner && type == 1 && size == 4 && owner_size == sizeof NOTE_OWNER &&
            memcmp(owner, NOTE_OWNER, sizeof NOTE_OWNER) == 0) {
            uintptr_t here = (uintptr_t)notes.data + notes.position;

            return (const void *)(here + (uintptr_t)(int32_t)lap_cursor_u32(&notes));
        }
        lap_cursor_skip(&notes, LAP_ROUND_UP(size, alignment));
    }
    return NULL;
}

static const struct lap_copy *copy_in(const struct dl_phdr_info *module)
{
    const struct lap_copy *copy = NULL;

    for (const ElfW(Phdr) *segment = module->dlpi_phdr;
         !copy && segment < module->dlpi_phdr + module->dlpi_phnum; segment++)
        if (segment->p_type == PT_NOTE)
            copy =
                find_in_notes(lap_cursor_over((const void *)(module->dlpi_addr + segment->p_vaddr),
                                              segment->p_memsz),
                              segment->p_align == 8 ? 8 : 4);
    return copy;
}

struct search {
    const struct lap_copy *copy;
    const char *path;
};

static int stop_at_first(struct dl_phdr_info *module, size_t size, void *argument)
{
    struct search *search = argument;

    (void)size;
    *search = (struct search){copy_in(module), module->dlpi_name};
    return search->copy != NULL;
}

/* By name, because the linker warns a static program that so much as mentions dlopen(). */
static void keep_loaded(const char *path)
{
    __typeof__(dlopen) *open_library = dlsym(RTLD_DEFAULT, "dlopen");

    if (open_library)
        open_library(path, RTLD_LAZY | RTLD_NOLOAD | RTLD_NODELETE);
}

const struct lap_copy *lap_copies_find_first(void)
{
    struct search search = {0};

    dl_iterate_phdr(stop_at_first, &search);
    /* Signal handlers and other copies will point into it. */
    if (search.copy && *search.path)
        keep_loaded(search.path);
    lap_first_copy = search.copy ? search.copy : &lap_this_copy;
    if (atomic_load(lap_first_copy->started))
        __atomic_store_n(&lap_unregistered_, LAP_WORD_UNREGISTERED_, __ATOMIC_RELAXED);
    return lap_first_copy;
}

__attribute__((constructor(101))) static void join_process(void)
{
    lap_owner();
}

static int start_sites_in(struct dl_phdr_info *module, size_t size, void *unused)
{
    const struct lap_copy *copy = copy_in(module);

    (void)size;
    (void)unused;
    /* One that another thread is loading may not be relocated yet; its constructor sees to it. */
    if (copy && (uintptr_t)copy->started >= module->dlpi_addr && copy->unregistered)
        __atomic_store_n(copy->unregistered, LAP_WORD_UNREGISTERED_, __ATOMIC_RELAXED);
    return 0;
}

void lap_copies_start_sites(void)
{
    __atomic_store_n(&lap_unregistered_, LAP_WORD_UNREGISTERED_, __ATOMIC_RELAXED);
    dl_iterate_phdr(start_sites_in, NULL);
}
