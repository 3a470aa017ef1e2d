/* A C program, with no C++ library, that opens a plugin and calls a function of it. */
#include <dlfcn.h>

int main(int count, char **words)
{
    void *plugin = count == 3 ? dlopen(words[1], RTLD_NOW | RTLD_LOCAL) : 0;

    if (!plugin)
        return 2;
    ((void (*)(void))dlsym(plugin, words[2]))();
    return 0;
}
