/* Built with several values of FRAME, which change no instruction's address. */
#ifndef FRAME
#define FRAME 256
#endif

__attribute__((visibility("default"))) void call_back(void (*function)(void));

void call_back(void (*function)(void))
{
    char buffer[FRAME];

    __asm__ volatile("" : : "r"(buffer) : "memory");
    function();
    __asm__ volatile("" ::: "memory");
}
