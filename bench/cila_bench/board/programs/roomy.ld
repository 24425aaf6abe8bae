/* As qemu_m4.ld, but with room for a model or a peer's library beside the code. */
MEMORY {
    CODE (rx) : ORIGIN = 0x00000000, LENGTH = 1M
    STORE (r) : ORIGIN = 0x21000000, LENGTH = 960K
    RAM (rw) : ORIGIN = 0x20000000, LENGTH = 256K
}
INCLUDE cortex_m.ld
