.entry main
.input "x", input.0, float32, 1, 8
.output "frame", output.0, float32, 1, 4
.layer_name 0, ""
.layer_name 1, "p"
.layer_name 2, "frame"
.global main
.text

main:
    .layer 1  # p
    { mov r1, sram.arena + 192; mov r2, input.0 }
    mov r3, 32
    dma.1d r3, r1, r2, r3
    { dma.wait r3; vload.32 v0, [r0 + sram.arena + 192] }
    { vload.32 v1, [r0 + constant.2]; vload.32 v2, [r0 + constant.2 + 64] }
    { vload.32 v3, [r0 + constant.2 + 128]; vload.32 v4, [r0 + constant.2 + 192] }
    { vfmul.40 v1, v0, v1; vsplat.32 v5, 0 }
    { vfmul.40 v2, v0, v2; mfirst m0, 32 }
    vfmul.40 v3, v0, v3
    { vfmul.40 v0, v0, v4; mfirst m1, 4 }
    vsel v4, m0, v1, v5
    vsum.40 v4, v4
    vsel v1, m0, v2, v5
    vsum.40 v1, v1
    vsel v2, m0, v3, v5
    vsum.40 v2, v2
    vsel v3, m0, v0, v5
    vsum.40 v3, v3
    vstorem.32 v4, [r0 + sram.arena + 64], m1
    vstoreum.32 v1, [r0 + sram.arena + 68], m1
    vstoreum.32 v2, [r0 + sram.arena + 72], m1
    vstoreum.32 v3, [r0 + sram.arena + 76], m1
    .layer 2  # frame
    vload.32 v3, [r0 + sram.arena + 64]
    vsplat.32 v2, 0xc111999a
    vsplat.32 v1, 0x4111999a
    vsplat.32 v5, 0x354f90c4
    vmax.40 v3, v3, v2
    vmin.40 v3, v3, v1
    { vfmul.40 v1, v3, v3; vsplat.32 v4, 0x32638244 }
    vsplat.32 v2, 0x37ac4073
    vsplat.32 v0, 0x39abe21c
    vfmac.40 v2, v2, v1, v4
    { vfmac.40 v0, v0, v1, v5; vsplat.32 v5, 0x3b64ce0b }
    vsplat.32 v4, 0x3cd3da39
    vfmac.40 v5, v5, v1, v2
    { vfmac.40 v4, v4, v1, v0; vsplat.32 v0, 0x3e08fc4d }
    vsplat.32 v2, 0x3eef28cd
    vfmac.40 v0, v0, v1, v5
    { vfmac.40 v2, v2, v1, v4; vsplat.32 v4, 0x3f800000 }
    vfmac.40 v0, v4, v1, v0
    vfmac.40 v1, v4, v1, v2
    vfmul.40 v3, v3, v0
    vrecip.40 v0, v1
    vfmul.40 v3, v0, v3
    vfmsb.40 v0, v4, v1, v0
    vfmac.40 v3, v3, v3, v0
    vsplat.32 v0, 0xbf800000
    mfirst m1, 16
    vmax.40 v3, v3, v0
    { vmin.40 v3, v3, v4; mov r3, output.0; mov r2, 16 }
    { vstorem.32 v3, [r0 + sram.arena + 192], m1; dma.1d r3, r3, r1, r2 }
    { dma.wait r3; ret }

.section .dram.bss
.align 64
output.0:
    .zero 128
.align 64
input.0:
    .zero 128

.section .sram.data
.align 64
constant.2:
    .word 0x3db4eed6, 0x3e8f9e6b, 0xbff5f619, 0x3ec5698c, 0xbfb6ecbe, 0x4045c79c, 0xbf525471, 0x3f91d39d
    .word 0x00000000, 0x00000000, 0x00000000, 0x00000000, 0x00000000, 0x00000000, 0x00000000, 0x00000000
    .word 0x3f2c557b, 0xbf2aa4b0, 0xbfb860ca, 0x3ebebd92, 0x3ef4f8e5, 0x3f2c9a56, 0xbff7ccc0, 0x3f31877a
    .word 0x00000000, 0x00000000, 0x00000000, 0x00000000, 0x00000000, 0x00000000, 0x00000000, 0x00000000
    .word 0x3f0ebf84, 0x3f6337c7, 0x3e63cce8, 0x3edc8d39, 0x3f1ef36c, 0x3f64a1cf, 0xbf5414c4, 0x3e561768
    .word 0x00000000, 0x00000000, 0x00000000, 0x00000000, 0x00000000, 0x00000000, 0x00000000, 0x00000000
    .word 0xbeb0f2ec, 0xbf3ffee3, 0xbfd072ed, 0x3e51b048, 0x3f4b2fb3, 0x3f886b17, 0xbf390490, 0xbfd8bd82
    .zero 32

.section .sram.bss
.align 64
sram.arena:
    .zero 320

.section .dram.bss
.align 64
dram.arena:
    .zero 64
# rowcast-dump {"version": 1, "target": "dsp", "options": {"target": "machine.toml"}, "pinned": {"version": 1, "name": "machine", "slots": {"scalar": 2, "memory": 2, "store": 1, "multiply": 1, "alu": 1}, "latencies": {"integer": 1, "multiply": 3, "divide": 16, "float": 4, "vector_multiply": 4, "vector_integer": 1, "permute": 3, "reduce": 8, "estimate": 4, "load": 4}, "dram": {"latency": 100, "bytes_per_cycle": 32}, "dma": {"latency": 100, "bytes_per_cycle": 32, "queue": 16}, "vector_bits": 512, "sram_bytes": 524288, "branch_penalty": 3, "description": "", "clock": "400MHz", "flat_memory": false, "serial": false}, "signature": {"inputs": [{"name": "x", "shape": [1, 8], "dtype": "float32", "storage": "float32", "symbol": "", "scale": null, "zero_point": 0, "sizes": [], "bounds": [], "least": []}], "outputs": [{"name": "frame", "shape": [1, 4], "dtype": "float32", "storage": "float32", "symbol": "", "scale": null, "zero_point": 0, "sizes": [], "bounds": [], "least": []}], "state": [], "layers": [], "traps": [], "entry": "main", "metadata": {"products": [["p", 32, 4, true]], "weight_bytes": 128, "compiled_layers": [], "buffers": [], "operators": [["p", "matmul", "1x4", "fp32"], ["frame", "tanh", "1x4", "fp32"]]}, "models": []}, "passes": ["fast-products", "winograd", "form-kernels", "expand-math", "choose-lanes", "group-kernels", "pack-weights", "place-buffers", "tile", "row-broadcast", "plan-dma", "insert-waits", "lower-main", "convert-to-llvm"], "stack_bytes": 0, "stage": "schedule", "suffix": ".s", "facts": {"metadata": {"products": [["p", 32, 4, true]], "weight_bytes": 128, "compiled_layers": [], "buffers": [[192, 32, 1, 1, true], [64, 16, 1, 2, false], [192, 16, 2, 2, true]], "operators": [["p", "matmul", "1x4", "fp32"], ["frame", "tanh", "1x4", "fp32"]]}, "routines": []}, "files": {}}
