/* Records more than its ring holds, in columns of each form. test_formats.py knows every value. */
#include <lastlap.h>

#include <string.h>
#include <unistd.h>

enum {
    EVENTS = 3000,
    BUFFERS = 37
};

static unsigned char pool[BUFFERS][48];

int main(void)
{
    if (lap_start(NULL))
        return 1;
    for (unsigned n = 0; n < EVENTS; n++) {
        unsigned char *buffer = pool[n * n % BUFFERS];

        memcpy(buffer, (unsigned char[]){7, (unsigned char)(3 * n), (unsigned char)(n * n)}, 3);
        LAP_TRACE("past", LAP_U32("n", n), LAP_I16("mixed", n * n % 1000 - 500),
                  LAP_STR("word", n % 3 ? "some" : "other"),
                  LAP_REF_WITH("buffer", buffer, 3, LAP_KEEP_HEAD | LAP_CHECK));
        /* The supervisor must keep up. */
        if (n % 20 == 0)
            usleep(20000);
    }
    return lap_snapshot("whole");
}
