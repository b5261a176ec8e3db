/* A plug-in for QEMU 7 and 8, which counts a model's instructions by layer into the file `counts`.
 *
 * A function named `layer.N...` begins layer N, and the model's entry belongs to layer 0. Any other
 * function counts for the layer that called it. */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Distributions ship QEMU without the header that declares these. */
void qemu_plugin_register_vcpu_tb_trans_cb(uint64_t, void (*)(uint64_t, void *));
void qemu_plugin_register_vcpu_tb_exec_cb(void *, void (*)(unsigned, void *), int, void *);
void qemu_plugin_register_atexit_cb(uint64_t, void (*)(uint64_t, void *), void *);
size_t qemu_plugin_tb_n_insns(const void *);
void *qemu_plugin_tb_get_insn(const void *, size_t);
uint64_t qemu_plugin_insn_vaddr(const void *);
const char *qemu_plugin_insn_symbol(const void *);

int qemu_plugin_version = 1;

enum { OUTSIDE = -1, AS_CALLER = -2 };

struct block {
    struct block *next;
    uint64_t first, last, runs;
    long instructions, begins, layer;
};

static struct block *blocks;
static char *entry, *caller;
static uint64_t *totals;
static long layers, layer = OUTSIDE;

static void executed(unsigned cpu, void *data) {
    struct block *block = data;
    if (block->begins != AS_CALLER) layer = block->begins;
    if (layer == OUTSIDE) return;
    totals[layer] += block->instructions;
    block->runs++;
    block->layer = layer;
}

static long layer_begun_by(const char *symbol) {
    long number;
    if (!symbol) return AS_CALLER;
    if (!strcmp(symbol, "main") || !strcmp(symbol, caller)) return OUTSIDE;
    if (!strcmp(symbol, entry)) return 0;
    return sscanf(symbol, "layer.%ld", &number) == 1 ? number : AS_CALLER;
}

static void translated(uint64_t id, void *code) {
    struct block *block = calloc(1, sizeof *block);
    block->instructions = qemu_plugin_tb_n_insns(code);
    void *first = qemu_plugin_tb_get_insn(code, 0);
    block->first = qemu_plugin_insn_vaddr(first);
    block->last = qemu_plugin_insn_vaddr(qemu_plugin_tb_get_insn(code, block->instructions - 1));
    block->begins = layer_begun_by(qemu_plugin_insn_symbol(first));
    block->next = blocks;
    blocks = block;
    while (layers <= block->begins) {
        totals = realloc(totals, (layers + 1) * sizeof *totals);
        totals[layers++] = 0;
    }
    qemu_plugin_register_vcpu_tb_exec_cb(code, executed, 0, block);
}

static void report(uint64_t id, void *unused) {
    FILE *file = fopen("counts", "w");
    for (long at = 0; at < layers; at++)
        if (totals[at]) fprintf(file, "layer %ld %lu\n", at, totals[at]);
    for (struct block *each = blocks; each; each = each->next)
        if (each->runs)
            fprintf(file, "block %lu %lu %lu %ld\n", each->first, each->last, each->runs, each->layer);
    fclose(file);
}

int qemu_plugin_install(uint64_t id, const void *info, int count, char **arguments) {
    entry = strdup(strchr(arguments[0], '=') + 1);
    caller = strdup(strchr(arguments[1], '=') + 1);
    qemu_plugin_register_vcpu_tb_trans_cb(id, translated);
    qemu_plugin_register_atexit_cb(id, report, NULL);
    return 0;
}
