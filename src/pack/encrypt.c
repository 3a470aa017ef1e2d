#include "pack/encrypt.h"

#include "base/parse.h"
#include "base/pool.h"
#include "base/scope.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <strings.h>
#include <sys/wait.h>
#include <unistd.h>

/* Gives age's option and its value. */
static int describe_recipient(const char *given, struct lap_pool *pool, const char **words,
                              struct lap_error *err)
{
    struct lap_text text = lap_text_trim(lap_text_of(given));
    const char *key = lap_pool_copy(pool, text.start, text.size);

    if (!key)
        return lap_fail_memory(err);
    if (strncasecmp(key, "AGE-SECRET-KEY-", 15) == 0)
        return lap_fail(err, LAP_BAD_ARGUMENT, LAP_NO_OFFSET,
                        "--encrypt takes a public key, and this is a secret one; "
                        "`age-keygen -y` prints its public key");

    bool is_file = access(given, F_OK) == 0;
    if (!is_file && strncasecmp(key, "age1", 4) != 0 && strncmp(key, "ssh-", 4) != 0)
        return lap_fail(err, LAP_BAD_ARGUMENT, LAP_NO_OFFSET,
                        "--encrypt: '%s' is neither a public key (age1... or ssh-...) nor a file",
                        given);
    words[0] = is_file ? "--recipients-file" : "--recipient";
    words[1] = is_file ? given : key;
    return 0;
}

static int spawn_age(const char **words, int input, int output, pid_t *pid)
{
    posix_spawn_file_actions_t actions;
    int error = posix_spawn_file_actions_init(&actions);

    if (error)
        return error;
    error = posix_spawn_file_actions_adddup2(&actions, input, STDIN_FILENO);
    if (!error)
        error = posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO);
    if (!error)
        error = posix_spawnp(pid, words[0], &actions, NULL, (char *const *)words, environ);
    posix_spawn_file_actions_destroy(&actions);
    return error;
}

int lap_encryption_open(struct lap_encryption *encryption, const char *const *recipients,
                        size_t count, int fd, struct lap_error *err)
{
    LAP_SCOPED(lap_pool_free) struct lap_pool pool = {0};
    const char **words = LAP_POOL_NEW(&pool, const char *, 2 * count + 2);
    int ends[2], status = words ? 0 : lap_fail_memory(err);

    for (size_t i = 0; i < count && status == 0; i++)
        status = describe_recipient(recipients[i], &pool, &words[1 + 2 * i], err);
    if (status < 0)
        return status;
    if (pipe2(ends, O_CLOEXEC) < 0)
        return lap_fail_errno(err, NULL, "cannot make a pipe to age");

    LAP_AUTO_CLOSE int input = ends[0];
    pid_t age = 0;
    words[0] = "age";
    errno = spawn_age(words, input, fd, &age);
    if (errno) {
        status = errno == ENOENT ? lap_fail(err, LAP_UNSUPPORTED, LAP_NO_OFFSET,
                                            "--encrypt needs the program age, which is not in PATH "
                                            "(Debian: apt-get install age)")
                                 : lap_fail_errno(err, "age", "cannot run it");
        close(ends[1]);
        return status;
    }
    status = lap_out_open(&encryption->out, ends[1], err);
    encryption->out.fd = ends[1];
    encryption->age = age;
    return status;
}

static int wait_for_age(struct lap_encryption *encryption)
{
    int status = -1;

    close(encryption->out.fd);
    TEMP_FAILURE_RETRY(waitpid(encryption->age, &status, 0));
    encryption->age = 0;
    return status;
}

int lap_encryption_finish(struct lap_encryption *encryption, struct lap_error *err)
{
    lap_out_flush(&encryption->out);
    if (wait_for_age(encryption) != 0 || encryption->out.error)
        return lap_fail(err, LAP_SYSTEM, LAP_NO_OFFSET, "age could not encrypt the pack");
    return 0;
}

void lap_encryption_close(struct lap_encryption *encryption)
{
    if (encryption->age) {
        /* At the end of its input, age would seal what it has as if that were all. */
        kill(encryption->age, SIGKILL);
        wait_for_age(encryption);
    }
    lap_out_close(&encryption->out);
}
