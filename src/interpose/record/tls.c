/*
 * The plain text of OpenSSL's connections, for `--record tls` alone.
 *
 * libssl often comes with a plugin, outside the global scope, and a process may hold two versions.
 * So the definitions are looked up for each module that calls them, at its first call.
 */
#include "interpose/record/io.h"

#include <dlfcn.h>

struct ssl_st;

LAP_API int SSL_read(struct ssl_st *ssl, void *buffer, int size);
LAP_API int SSL_write(struct ssl_st *ssl, const void *buffer, int size);
LAP_API int SSL_read_ex(struct ssl_st *ssl, void *buffer, size_t size, size_t *done);
LAP_API int SSL_write_ex(struct ssl_st *ssl, const void *buffer, size_t size, size_t *done);

struct library {
    const void *module; /* That calls it. */
    __typeof__(SSL_read) *read;
    __typeof__(SSL_write) *write;
    __typeof__(SSL_read_ex) *read_ex;
    __typeof__(SSL_write_ex) *write_ex;
    int (*get_fd)(const struct ssl_st *ssl);
};

enum {
    MOST_CALLERS = 64
};

static struct library libraries[MOST_CALLERS];
static unsigned library_count;

static struct library library_for(uintptr_t caller)
{
    struct dl_find_object found;
    const void *module =
        _dl_find_object((void *)caller, &found) == 0 ? found.dlfo_eh_frame : libraries;

    /* Acquire, with the store below. */
    for (size_t i = 0; i < MOST_CALLERS && module; i++)
        if (__atomic_load_n(&libraries[i].module, __ATOMIC_ACQUIRE) == module)
            return libraries[i];

    struct library library = {
        .read = lap_find_next_for(caller, "SSL_read"),
        .write = lap_find_next_for(caller, "SSL_write"),
        .read_ex = lap_find_next_for(caller, "SSL_read_ex"),
        .write_ex = lap_find_next_for(caller, "SSL_write_ex"),
        .get_fd = lap_find_next_for(caller, "SSL_get_fd"),
    };
    if (__atomic_load_n(&library_count, __ATOMIC_RELAXED) < MOST_CALLERS) {
        unsigned index = __atomic_fetch_add(&library_count, 1, __ATOMIC_RELAXED);

        if (index < MOST_CALLERS) {
            libraries[index] = library;
            __atomic_store_n(&libraries[index].module, module, __ATOMIC_RELEASE);
        }
    }
    return library;
}

/* Only data makes an event: a failure shows in the events of the socket itself. */
static void record(enum lap_transfer_kind kind, const struct library *library,
                   const struct ssl_st *ssl, const void *buffer, ssize_t size, uintptr_t caller)
{
    if (size > 0)
        lap_io_transferred(
            &(struct lap_transfer){kind, library->get_fd ? library->get_fd(ssl) : -1, size, caller,
                                   &(struct iovec){(void *)buffer, (size_t)size}, 1});
}

int SSL_read(struct ssl_st *ssl, void *buffer, int size)
{
    struct library library = library_for(LAP_CALLER());
    int result = library.read(ssl, buffer, size);

    record(LAP_IO_TLS_READ, &library, ssl, buffer, result, LAP_CALLER());
    return result;
}

int SSL_write(struct ssl_st *ssl, const void *buffer, int size)
{
    struct library library = library_for(LAP_CALLER());
    int result = library.write(ssl, buffer, size);

    record(LAP_IO_TLS_WRITE, &library, ssl, buffer, result, LAP_CALLER());
    return result;
}

int SSL_read_ex(struct ssl_st *ssl, void *buffer, size_t size, size_t *done)
{
    struct library library = library_for(LAP_CALLER());
    int succeeded = library.read_ex(ssl, buffer, size, done);

    if (succeeded > 0 && done)
        record(LAP_IO_TLS_READ, &library, ssl, buffer, (ssize_t)*done, LAP_CALLER());
    return succeeded;
}

int SSL_write_ex(struct ssl_st *ssl, const void *buffer, size_t size, size_t *done)
{
    struct library library = library_for(LAP_CALLER());
    int succeeded = library.write_ex(ssl, buffer, size, done);

    if (succeeded > 0 && done)
        record(LAP_IO_TLS_WRITE, &library, ssl, buffer, (ssize_t)*done, LAP_CALLER());
    return succeeded;
}
