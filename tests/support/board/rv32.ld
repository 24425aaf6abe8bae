/* picolibc's own script is for a chip, and lists its segments in an order that QEMU cannot load. */
ENTRY(_start)

SECTIONS {
    .text 0x10000 : { *(.text*) *(.rodata*) *(.srodata*) }
    .data ALIGN(4096) : { *(.data*) *(.sdata*) }
    .bss : { *(.sbss*) *(.bss*) }
}
