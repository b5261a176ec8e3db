/* The vectors lie at 0, and all else in the board's largest memory, which the command line gives. */
MEMORY {
    BOOT : ORIGIN = 0, LENGTH = 1K
    RAM : ORIGIN = ram, LENGTH = ram_bytes
}

SECTIONS {
    .vectors : { KEEP(*(.vectors)) } > BOOT
    .text : { *(.text*) *(.rodata*) } > RAM
    .data : { *(.data*) } > RAM
    .bss : { *(.bss*) . = ALIGN(8) + 256K; stack_top = .; } > RAM
    /DISCARD/ : { *(.ARM.exidx*) }
}
