#include "supervise/recording.h"

#include "base/file.h"
#include "base/scope.h"
#include "format/recorded.h"
#include "os/line.h"
#include "supervise/environment.h"

#include <fcntl.h>
#include <gelf.h>
#include <limits.h>
#include <sys/stat.h>

static int add_head(struct lap_recording *recording, struct lap_text size, struct lap_error *err)
{
    recording->has_head = true;
    if (lap_parse_size(size, &recording->head) && recording->head <= LAP_LARGEST_IO_HEAD)
        return 0;
    return lap_fail(err, LAP_BAD_ARGUMENT, LAP_NO_OFFSET,
                    "io=%.*s: the bytes to keep must be a size from 0 to %d", LAP_TEXT_ARGS(size),
                    LAP_LARGEST_IO_HEAD);
}

static int add_kind(struct lap_recording *recording, struct lap_text item, struct lap_error *err)
{
    struct lap_text value = item, kind = lap_text_split(&value, "=");
    bool has_value = memchr(item.start, '=', item.size), all = lap_text_is_keyword(kind, "all");
    bool io = lap_text_is_keyword(kind, "io"), heap = lap_text_is_keyword(kind, "heap");
    bool locks = lap_text_is_keyword(kind, "locks"), tls = lap_text_is_keyword(kind, "tls");

    if (!(io || heap || locks || tls || all))
        return lap_fail(err, LAP_BAD_ARGUMENT, LAP_NO_OFFSET,
                        "'%.*s' is none of io, heap, locks, all and tls", LAP_TEXT_ARGS(kind));
    if (has_value && !io)
        return lap_fail(err, LAP_BAD_ARGUMENT, LAP_NO_OFFSET, "'%.*s': only io takes a size",
                        LAP_TEXT_ARGS(item));
    recording->io |= io || all;
    recording->heap |= heap || all;
    recording->locks |= locks || all;
    recording->tls |= tls;
    return has_value ? add_head(recording, lap_text_trim(value), err) : 0;
}

int lap_recording_add(struct lap_recording *recording, const char *list, struct lap_error *err)
{
    struct lap_text rest = lap_text_trim(lap_text_of(list));
    int status = 0;

    if (!rest.size)
        return lap_fail(err, LAP_BAD_ARGUMENT, LAP_NO_OFFSET,
                        "name what to record: io, heap, locks, all or tls");
    while (rest.size && status == 0) {
        struct lap_text item = lap_text_split(&rest, LAP_GLOB_SEPARATORS);

        status = item.size ? add_kind(recording, item, err) : 0;
    }
    return status;
}

/* The file that execvp() will run; -1 if that is not clear, which it then says itself. */
static int open_command(const char *command)
{
    char path[PATH_MAX];

    return lap_program_find(command, path) ? open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK) : -1;
}

/* The loader itself has no interpreter either, but it has a name as a library. */
static bool is_static(Elf *elf)
{
    GElf_Phdr segment;
    GElf_Dyn entry;

    for (int i = 0; gelf_getphdr(elf, i, &segment); i++) {
        Elf_Data *dynamic =
            segment.p_type == PT_DYNAMIC
                ? elf_getdata_rawchunk(elf, (int64_t)segment.p_offset, segment.p_filesz, ELF_T_DYN)
                : NULL;

        if (segment.p_type == PT_INTERP)
            return false;
        for (int k = 0; dynamic && gelf_getdyn(dynamic, k, &entry); k++)
            if (entry.d_tag == DT_SONAME)
                return false;
    }
    return true;
}

static bool exports(Elf *elf, const char *function)
{
    GElf_Shdr header;
    GElf_Sym symbol;

    for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
        Elf_Data *data = gelf_getshdr(section, &header) && header.sh_type == SHT_DYNSYM
                             ? elf_getdata(section, NULL)
                             : NULL;

        for (int i = 0; data && gelf_getsym(data, i, &symbol); i++) {
            const char *name = elf_strptr(elf, header.sh_link, symbol.st_name);

            if (name && symbol.st_shndx != SHN_UNDEF && strcmp(name, function) == 0)
                return true;
        }
    }
    return false;
}

static bool changes_identity(const struct stat *file)
{
    return ((file->st_mode & S_ISUID) && file->st_uid != geteuid()) ||
           ((file->st_mode & S_ISGID) && file->st_gid != getegid());
}

static void warn_of_limits(const struct lap_recording *recording, const char *command,
                           struct lap_problems *problems)
{
    LAP_AUTO_CLOSE int fd = open_command(command);
    const char *warnings[2] = {0};
    struct stat file;

    elf_version(EV_CURRENT);
    if (fd < 0 || fstat(fd, &file) < 0 || !S_ISREG(file.st_mode))
        return;

    Elf *elf = elf_begin(fd, ELF_C_READ_MMAP, NULL);
    if (elf_kind(elf) == ELF_K_ELF && is_static(elf)) {
        warnings[0] = "it is statically linked, so --record can record nothing of it";
    } else if (elf_kind(elf) == ELF_K_ELF && changes_identity(&file)) {
        warnings[0] = "it is setuid or setgid, so --record can record nothing of it";
    } else if (elf_kind(elf) == ELF_K_ELF) {
        if (recording->heap && exports(elf, "malloc"))
            warnings[0] = "it has an allocator built in, which --record heap cannot see";
        if (recording->tls && exports(elf, "SSL_read"))
            warnings[1] = "it has OpenSSL built in, which --record tls cannot see";
    }
    elf_end(elf);
    for (size_t i = 0; i < LAP_COUNT(warnings); i++)
        if (warnings[i])
            lap_problem(problems, LAP_WARNING, command, LAP_NO_OFFSET, "%s", warnings[i]);
}

int lap_recording_preload(const struct lap_recording *recording, const char *command,
                          struct lap_problems *problems, struct lap_error *err)
{
    const char *const libraries[] = {
        recording->locks ? "locks" : NULL,
        recording->tls  ? "tls"
        : recording->io ? "io"
                        : NULL,
        recording->heap ? "heap" : NULL,
    };
    char head[24];
    int status = 0;

    if (!libraries[0] && !libraries[1] && !libraries[2])
        return 0;
    LAP_FORMAT(head, "%lu", recording->head);
    if ((recording->has_head ? setenv(LAP_IO_HEAD_VARIABLE, head, 1)
                             : unsetenv(LAP_IO_HEAD_VARIABLE)) < 0)
        return lap_fail_memory(err);
    for (size_t i = 0; i < LAP_COUNT(libraries) && status == 0; i++)
        status = libraries[i] ? lap_preload_wrappers(libraries[i], err) : 0;
    if (status == 0)
        warn_of_limits(recording, command, problems);
    return status;
}

bool lap_recording_is_preloaded(void)
{
    const char *libraries = getenv("LD_PRELOAD");

    return libraries && lap_globs_select(lap_text_of("*liblastlap-io.so*,*liblastlap-tls.so*,"
                                                     "*liblastlap-heap.so*,*liblastlap-locks.so*"),
                                         libraries);
}
