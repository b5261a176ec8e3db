/* A Linux process with no C library, as Debian has none for Hexagon. */
#include <stddef.h>

enum { OPENAT = 56, READ = 63, WRITE = 64, EXIT = 93 };
enum { WORKING_FOLDER = -100, TO_READ = 0, TO_WRITE_ANEW = 01101, OWNER_ONLY = 0600 };

int main(void);
static long fed, made;

static long system_call(long number, long first, long second, long third, long fourth) {
    register long result __asm__("r0") = first, r1 __asm__("r1") = second;
    register long r2 __asm__("r2") = third, r3 __asm__("r3") = fourth, r6 __asm__("r6") = number;
    __asm__ volatile("trap0(#1)" : "+r"(result) : "r"(r1), "r"(r2), "r"(r3), "r"(r6) : "memory");
    return result;
}

int receive(void *to, unsigned bytes) { return system_call(READ, fed, (long)to, bytes, 0) == bytes; }

void send(const void *from, unsigned bytes) { system_call(WRITE, made, (long)from, bytes, 0); }

void _start(void) {
    fed = system_call(OPENAT, WORKING_FOLDER, (long)"fed", TO_READ, 0);
    made = system_call(OPENAT, WORKING_FOLDER, (long)"made", TO_WRITE_ANEW, OWNER_ONLY);
    system_call(EXIT, main(), 0, 0, 0);
}

void *memset(void *start, int byte, size_t count) {
    for (char *at = start; count; count--) *at++ = byte;
    return start;
}

void *memcpy(void *start, const void *source, size_t count) {
    const char *from = source;
    for (char *at = start; count; count--) *at++ = *from++;
    return start;
}
