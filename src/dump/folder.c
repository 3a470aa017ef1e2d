/* Naming and publishing dumps, and the quota, which knows them by that name. */
#include "dump/folder.h"

#include "arena/clock.h"
#include "arena/folders.h"
#include "dump/stream.h"
#include "format/files.h"
#include "os/files.h"
#include "os/line.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#define HIDDEN_PREFIX ".lastlap-partial-"
#define OPEN_FOLDER (O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC)

enum {
    ABANDONED_AFTER_S = 600
};

int lap_dump_folder_make(struct lap_dump_folder *folder, int parent, const char *parent_path)
{
    *folder = (struct lap_dump_folder){
        .parent = parent > 0 ? openat(parent, ".", OPEN_FOLDER) : lap_folder_open(parent_path),
        .fd = -1,
    };
    if (folder->parent < 0 && parent > 0)
        return -errno;
    if (folder->parent < 0)
        return folder->parent;
    LAP_FORMAT(folder->hidden_name, HIDDEN_PREFIX "%012lx", lap_random() >> 16);
    if (mkdirat(folder->parent, folder->hidden_name, 0700) < 0)
        return -errno;
    folder->fd = openat(folder->parent, folder->hidden_name, OPEN_FOLDER);
    return folder->fd < 0 ? -errno : 0;
}

/* YYYYMMDD. gmtime_r() may take a lock. */
static uint64_t date_of(uint64_t days)
{
    static const uint8_t month_days[] = {31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31};

    for (uint64_t year = 1970;; year++) {
        bool leap = year % 4 == 0 && (year % 100 != 0 || year % 400 == 0);

        for (uint64_t month = 0; month < 12; month++) {
            uint64_t length = month_days[month] + (leap && month == 1);

            if (days < length)
                return year * 10000 + (month + 1) * 100 + days + 1;
            days -= length;
        }
    }
}

void lap_dump_sync(int folder)
{
    struct lap_listing listing = {.fd = openat(folder, ".", OPEN_FOLDER)};

    for (const char *name; (name = lap_listing_next(&listing));) {
        int fd = openat(folder, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);

        if (fd >= 0) {
            fdatasync(fd);
            close(fd);
        }
    }
    if (listing.fd >= 0)
        close(listing.fd);
    fsync(folder);
}

int lap_dump_folder_publish(struct lap_dump_folder *folder, const struct lap_identity *identity,
                            uint64_t time_ns, bool durable)
{
    uint64_t seconds = (time_ns + (uint64_t)LAP_MAX(identity->wall_offset_ns, 0)) / LAP_NS_PER_S;
    char program[sizeof identity->program];

    LAP_FORMAT(program, "%s", identity->program[0] ? identity->program : "program");
    for (char *c = program; *c; c++) {
        bool alphanumeric = ((*c | 0x20) >= 'a' && (*c | 0x20) <= 'z') || (*c >= '0' && *c <= '9');

        if (!alphanumeric && (c == program || !strchr("+-.", *c)))
            *c = '_';
    }
    LAP_FORMAT(folder->name, "%s-%08lu-%02lu%02lu%02lu-%u-%06lx", program, date_of(seconds / 86400),
               seconds / 3600 % 24, seconds / 60 % 60, seconds % 60, (unsigned)identity->pid,
               lap_random() >> 40);
    if (durable)
        lap_dump_sync(folder->fd);
    if (renameat(folder->parent, folder->hidden_name, folder->parent, folder->name) < 0)
        return -errno;
    folder->hidden_name[0] = '\0';
    if (durable)
        fsync(folder->parent);
    return 0;
}

/* The length of the program's name in a dump's name; 0 if that is not one. */
static size_t program_length(const char *name)
{
    /* From the end; 0 stands for any number of digits. */
    static const size_t parts[] = {6, 0, 6, 8};
    size_t end = strlen(name);

    for (size_t i = 0; i < LAP_COUNT(parts); i++) {
        size_t start = end;

        while (start && strchr(i ? "0123456789" : "0123456789abcdef", name[start - 1]))
            start--;
        if (start < 2 || name[start - 1] != '-' || start == end ||
            (parts[i] && end - start != parts[i]))
            return 0;
        end = start - 1;
    }
    return end;
}

/* A file system that compresses, or that has yet to place a file, counts fewer blocks. */
static uint64_t disk_bytes(const struct stat *status)
{
    return LAP_MAX(LAP_ROUND_UP((uint64_t)status->st_size, 512), (uint64_t)status->st_blocks * 512);
}

/* Sums the disk space of a dump's own files, or removes them. Whatever a user put there stays. */
static uint64_t visit(int parent, const char *name, bool top, bool removing)
{
    struct lap_listing listing = {.fd = openat(parent, name, OPEN_FOLDER)};
    uint64_t bytes = 0;
    struct stat status;

    if (listing.fd < 0)
        return 0;
    for (const char *entry; (entry = lap_listing_next(&listing));) {
        if ((top && !lap_dump_file_is_ours(entry)) ||
            fstatat(listing.fd, entry, &status, AT_SYMLINK_NOFOLLOW) < 0)
            continue;
        if (S_ISDIR(status.st_mode) && (top || strcmp(name, LAP_PEERS_FOLDER) == 0))
            bytes += visit(listing.fd, entry, !top, removing);
        else if (S_ISREG(status.st_mode) && (!removing || unlinkat(listing.fd, entry, 0) == 0))
            bytes += disk_bytes(&status);
    }
    if (fstat(listing.fd, &status) == 0)
        bytes += disk_bytes(&status);
    close(listing.fd);
    if (removing)
        unlinkat(parent, name, AT_REMOVEDIR);
    return bytes;
}

void lap_dump_folder_close(struct lap_dump_folder *folder)
{
    if (folder->fd >= 0)
        close(folder->fd);
    if (folder->fd >= 0 && folder->hidden_name[0])
        visit(folder->parent, folder->hidden_name, true, true);
    if (folder->parent >= 0)
        close(folder->parent);
}

struct stored_dump {
    char name[128];
    uint64_t bytes, time_ns;
    bool first_of_program;
};

typedef LAP_LIST(struct stored_dump) dump_list;

static bool is_ours(int folder, const char *path, struct stat *status)
{
    struct stat parent;

    if (fstatat(folder, path, status, AT_SYMLINK_NOFOLLOW) < 0)
        return false;
    /* Where no one else may write, another user's dump is that of a process that gave up root. */
    return status->st_uid == geteuid() ||
           (fstat(folder, &parent) == 0 && parent.st_uid == geteuid() &&
            !(parent.st_mode & (S_IWGRP | S_IWOTH)));
}

static bool has_signature(int folder, const char *path)
{
    char start[sizeof LAP_METADATA_SIGNATURE + 1];

    return lap_read_text(folder, path, start, sizeof start) &&
           strcmp(start, LAP_METADATA_SIGNATURE) == 0;
}

/* Lists our dumps and returns their size. What a killed dumper left is removed on the way. */
static uint64_t list_dumps(int folder, struct lap_scratch *scratch, dump_list *dumps)
{
    struct lap_listing listing = {.fd = folder};
    struct stat status;
    uint64_t total = fstat(folder, &status) == 0 ? disk_bytes(&status) : 0;
    char path[160];

    lseek(folder, 0, SEEK_SET);
    for (const char *name; (name = lap_listing_next(&listing));) {
        if (lap_glob_match(lap_text_of(HIDDEN_PREFIX "*"), name) &&
            is_ours(folder, name, &status) && time(NULL) - status.st_mtime > ABANDONED_AFTER_S)
            visit(folder, name, true, true);
        LAP_FORMAT(path, "%s/" LAP_METADATA_FILE, name);
        if (strlen(name) >= sizeof dumps->items->name || !program_length(name) ||
            !is_ours(folder, path, &status) || !has_signature(folder, path))
            continue;

        struct stored_dump *dump = LAP_LIST_ADD(scratch, dumps);
        if (!dump)
            break;
        LAP_FORMAT(dump->name, "%s", name);
        dump->time_ns =
            (uint64_t)status.st_mtim.tv_sec * LAP_NS_PER_S + (uint64_t)status.st_mtim.tv_nsec;
        dump->bytes = visit(folder, name, true, false);
        total += dump->bytes;
    }
    return total;
}

/* A crash loop's first dump usually shows the cause, and the later ones only its effects. */
static void mark_firsts(struct lap_scratch *scratch, const dump_list *dumps,
                        const struct lap_sort_item *order)
{
    LAP_LIST(const char *) programs = {0};

    for (size_t i = 0; i < dumps->count; i++) {
        struct stored_dump *dump = &dumps->items[order[i].value];
        size_t length = program_length(dump->name), known = 0;

        while (known < programs.count && (program_length(programs.items[known]) != length ||
                                          memcmp(programs.items[known], dump->name, length) != 0))
            known++;

        const char **added = known == programs.count ? LAP_LIST_ADD(scratch, &programs) : NULL;
        if (added)
            *added = dump->name;
        dump->first_of_program = added != NULL;
    }
}

void lap_dump_enforce_quota(int folder, uint64_t quota, const char *kept)
{
    struct lap_scratch scratch = {0};
    dump_list dumps = {0};
    uint64_t total = list_dumps(folder, &scratch, &dumps);
    struct lap_sort_item *order =
        total > quota ? LAP_SCRATCH_NEW(&scratch, struct lap_sort_item, dumps.count) : NULL;

    for (size_t i = 0; order && i < dumps.count; i++)
        order[i] = (struct lap_sort_item){dumps.items[i].time_ns, i};
    if (order && lap_sort(&scratch, order, dumps.count)) {
        mark_firsts(&scratch, &dumps, order);
        for (int firsts = 0; firsts <= 1; firsts++) {
            for (size_t i = 1; i < dumps.count && total > quota; i++) {
                const struct stored_dump *dump = &dumps.items[order[i].value];

                if (dump->first_of_program == firsts && strcmp(dump->name, kept) != 0) {
                    visit(folder, dump->name, true, true);
                    total -= dump->bytes;
                }
            }
        }
    }
    lap_scratch_free(&scratch);
}
