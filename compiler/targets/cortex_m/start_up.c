/* Starts an emulated board, and reaches the host's files by semihosting. */
#include <stdint.h>

enum { SYS_OPEN = 0x01, SYS_WRITE = 0x05, SYS_READ = 0x06, SYS_EXIT_EXTENDED = 0x20 };
enum { READ_BINARY = 1, WRITE_BINARY = 5, APPLICATION_EXIT = 0x20026, FAULT_STATUS = 70 };

#define CCR (*(volatile uint32_t *)0xE000ED14)
#define CPACR (*(volatile uint32_t *)0xE000ED88)

int main(void);
extern char stack_top[];
static uintptr_t fed, made;

static uintptr_t semihost(int operation, uintptr_t first, uintptr_t second, uintptr_t third) {
    uintptr_t parameters[] = {first, second, third};
    register uintptr_t result __asm__("r0") = operation;
    register uintptr_t *block __asm__("r1") = parameters;
    __asm__ volatile("bkpt 0xAB" : "+r"(result) : "r"(block) : "memory");
    return result;
}

/* Whether the file had that many bytes left. */
int receive(void *to, unsigned bytes) { return !semihost(SYS_READ, fed, (uintptr_t)to, bytes); }

void send(const void *from, unsigned bytes) { semihost(SYS_WRITE, made, (uintptr_t)from, bytes); }

static void on_fault(void) { semihost(SYS_EXIT_EXTENDED, APPLICATION_EXIT, FAULT_STATUS, 0); }

void _start(void) {
    CPACR |= 0xF << 20; /* Full access to the FPU and to Helium. */
    CCR |= 1 << 19;     /* Low-overhead loops. */
    __asm__ volatile("dsb\n isb" ::: "memory");
    fed = semihost(SYS_OPEN, (uintptr_t) "fed", READ_BINARY, 3);
    made = semihost(SYS_OPEN, (uintptr_t) "made", WRITE_BINARY, 4);
    semihost(SYS_EXIT_EXTENDED, APPLICATION_EXIT, main(), 0);
}

__attribute__((used, section(".vectors"))) static void *const vectors[] = {
    stack_top, _start, on_fault, on_fault, on_fault, on_fault, on_fault,
};
