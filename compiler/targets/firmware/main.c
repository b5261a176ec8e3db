/* Calls a model once, on the bytes of the file `fed`, and writes the file `made`. */
#include "arguments.h"

int receive(void *to, unsigned bytes);
void send(const void *from, unsigned bytes);
int CALL(void *const *arguments);

#define DEFINE(n, bytes, fed, sent) static _Alignas(ALIGNMENT) char argument##n[bytes + 1];
#define NAME(n, bytes, fed, sent) argument##n,
#define RECEIVE(n, bytes, fed, sent) if (fed) receive(argument##n, bytes);
#define SEND(n, bytes, fed, sent) if (sent) send(argument##n, bytes);

ARGUMENTS(DEFINE)
static void *const arguments[] = {ARGUMENTS(NAME)};

int main(void) {
    ARGUMENTS(RECEIVE)
    int status = CALL(arguments);
    send(&status, sizeof status);
    ARGUMENTS(SEND)
    return 0;
}
