/*
 * The packets that read files: gdb's for the modules, and lldb's for the memory map. Without them
 * neither finds the vDSO, nor the libraries of a process in a container. Nothing can be written.
 */
#include "remote/session.h"

#include <endian.h>
#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>

#define GDB_UNKNOWN_ERROR 9999

/* The protocol's error numbers are Linux's up to EROFS. */
static bool fail(struct lap_gdb_session *session, int number)
{
    lap_out_format(&session->reply, "F-1,%x", number <= EROFS ? number : GDB_UNKNOWN_ERROR);
    return true;
}

static bool give(struct lap_gdb_session *session, const void *data, size_t size)
{
    lap_out_format(&session->reply, "F%zx;", size);
    lap_out_bytes(&session->reply, data, size);
    return true;
}

/* There is only one process whose view of the files could be meant. */
static bool choose_file_system(struct lap_gdb_session *session, struct lap_cursor *arguments)
{
    (void)arguments;
    return lap_gdb_session_reply(session, "F0");
}

static bool open_file(struct lap_gdb_session *session, struct lap_cursor *arguments)
{
    char path[PATH_MAX];
    size_t size = 0;
    uint64_t flags, mode;
    struct stat status;

    while (!lap_packet_take(arguments, ","))
        if (size == sizeof(path) - 1 ||
            !lap_packet_take_bytes(arguments, (uint8_t *)&path[size++], 1))
            return false;
    path[size] = '\0';
    if (!lap_packet_take_range(arguments, &flags, &mode))
        return false;
    if (flags)
        return fail(session, EROFS);

    LAP_AUTO_CLOSE int fd = session->target->open_file(session->target, path);

    if (fd < 0 || fstat(fd, &status) < 0)
        return fail(session, errno);
    if (!S_ISREG(status.st_mode))
        return fail(session, ENODEV);
    if (!LAP_VEC_PUSH(&session->files, fd))
        return fail(session, ENOMEM);
    lap_out_format(&session->reply, "F%x", (unsigned)lap_take_fd(&fd));
    return true;
}

/* NULL unless the client has opened it. */
static int *take_file(const struct lap_gdb_session *session, struct lap_cursor *arguments)
{
    uint64_t number;

    if (lap_packet_take_number(arguments, &number))
        LAP_VEC_FOR (fd, &session->files)
            if ((uint64_t)*fd == number)
                return fd;
    return NULL;
}

static bool read_file(struct lap_gdb_session *session, struct lap_cursor *arguments)
{
    const int *fd = take_file(session, arguments);
    uint8_t bytes[LAP_PACKET_MAX / 2];
    uint64_t length, offset;

    if (!fd)
        return fail(session, EBADF);
    if (!lap_packet_take(arguments, ",") || !lap_packet_take_range(arguments, &length, &offset))
        return false;

    ssize_t count = pread(*fd, bytes, LAP_MIN(length, sizeof(bytes)), (off_t)offset);

    return count < 0 ? fail(session, errno) : give(session, bytes, (size_t)count);
}

static bool describe_file(struct lap_gdb_session *session, struct lap_cursor *arguments)
{
    const int *fd = take_file(session, arguments);
    struct stat status;

    if (!fd || fstat(*fd, &status) < 0)
        return fail(session, EBADF);

    struct __attribute__((packed)) {
        uint32_t device, inode, mode, links, user, group, special_device;
        uint64_t size, block_size, blocks;
        uint32_t accessed, modified, changed;
    } description = {
        .device = htobe32(status.st_dev),
        .inode = htobe32(status.st_ino),
        .mode = htobe32(status.st_mode),
        .size = htobe64(status.st_size),
        .modified = htobe32(status.st_mtime),
    };

    return give(session, &description, sizeof(description));
}

static bool close_file(struct lap_gdb_session *session, struct lap_cursor *arguments)
{
    int *fd = take_file(session, arguments);

    if (!fd)
        return fail(session, EBADF);
    close(*fd);
    *fd = session->files.items[--session->files.count];
    return lap_gdb_session_reply(session, "F0");
}

/* `line` goes on after the addresses, with the permissions, offset, device, inode and name. */
static void write_region(struct lap_out *out, uint64_t start, uint64_t end, struct lap_text line)
{
    struct lap_text permissions = lap_text_split(&line, " ");

    lap_out_format(out, "start:%" PRIx64 ";size:%" PRIx64 ";permissions:", start, end - start);
    for (size_t i = 0; i < LAP_MIN(permissions.size, 3); i++)
        if (permissions.start[i] != '-')
            lap_out_char(out, permissions.start[i]);
    for (int skipped = 0; skipped < 3; skipped++)
        lap_text_split(&line, " ");
    line = lap_text_trim(line);
    lap_out_string(out, ";name:");
    lap_out_hex(out, line.start, line.size);
    lap_out_char(out, ';');
}

static bool describe_region(struct lap_gdb_session *session, struct lap_cursor *arguments)
{
    struct lap_target *target = session->target;
    uint64_t address, next = UINT64_MAX;
    char text[PATH_MAX + 128];

    if (!lap_packet_take_number(arguments, &address))
        return false;
    snprintf(text, sizeof(text), "/proc/%d/task/%d/maps", target->pid, target->stop.tid);

    LAP_AUTO_CLOSE int fd = target->open_file(target, text);
    FILE *maps = fd < 0 ? NULL : fdopen(fd, "r");

    if (!maps)
        return lap_gdb_session_refuse(session, EIO, "the memory map cannot be read");
    lap_take_fd(&fd);
    while (!session->reply.used && fgets(text, sizeof(text), maps)) {
        char *rest;
        uint64_t start = strtoull(text, &rest, 16);
        uint64_t end = *rest == '-' ? strtoull(rest + 1, &rest, 16) : 0;

        if (start <= address && address < end)
            write_region(&session->reply, start, end, lap_text_trim(lap_text_of(rest)));
        else if (start > address)
            next = LAP_MIN(next, start);
    }
    fclose(maps);
    if (!session->reply.used && target->captured)
        return lap_gdb_session_refuse(session, ENODATA, "a dump knows only where its modules are");
    if (!session->reply.used)
        lap_out_format(&session->reply, "start:%" PRIx64 ";size:%" PRIx64 ";", address,
                       next - address);
    return true;
}

const struct lap_handler lap_file_handlers[] = {
    {"vFile:setfs:", choose_file_system},
    {"vFile:open:", open_file},
    {"vFile:pread:", read_file},
    {"vFile:fstat:", describe_file},
    {"vFile:close:", close_file},
    {"qMemoryRegionInfo:", describe_region},
    {0},
};
