/* As much RAM as a Pico W has. STORE is in the machine's PSRAM, which the emulator keeps in a file. */
MEMORY {
    CODE (rx) : ORIGIN = 0x00000000, LENGTH = 512K
    STORE (r) : ORIGIN = 0x21000000, LENGTH = 16M
    RAM (rw) : ORIGIN = 0x20000000, LENGTH = 264K
}
INCLUDE cortex_m.ld
stack_start = ORIGIN(RAM);
end = memory_end; /* The C library has no heap. */
