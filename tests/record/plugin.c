/* Built under several NAMEs, which appear in its event and in the name of its function. */
#include <lastlap.h>

#define QUOTE(word) #word
#define TEXT(word) QUOTE(word)

__attribute__((noinline)) static void NAME(void)
{
    LAP_TRACE("plugin." TEXT(NAME), LAP_BACKTRACE("stack"));
    LAP_TRACE("inline." TEXT(NAME));
}

LAP_API void plugin_entry(void);

void plugin_entry(void)
{
    NAME();
}
