/* A library with a constructor, which is both opened later and preloaded. */
#define FUNCTION __attribute__((noinline, visibility("default")))

FUNCTION void plugin_begin(void);
FUNCTION void plugin_work(void);

static volatile int sink;

__attribute__((constructor)) void plugin_begin(void)
{
    sink = 1;
}

void plugin_work(void)
{
    sink++;
}
