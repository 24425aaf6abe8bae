// Mbed's driver for an nRF52840's flash, kept in the file `flash`. It refuses to touch the sketch.
#pragma once
#include "Arduino.h"

#include <cstring>
#include <fcntl.h>
#include <sys/mman.h>

#define FLASHIAP_APP_ROM_END_ADDR 0x10050000u

namespace mbed {
struct FlashIAP {
    enum : uint32_t { START = 0x10000000, BYTES = 1 << 20, SECTOR = 4096, ERASE_US = 85000 };

    int init() {
        int flags = MAP_SHARED | MAP_FIXED_NOREPLACE;
        return -(mmap(at(START), BYTES, PROT_READ | PROT_WRITE, flags, open("flash", O_RDWR), 0) !=
                 at(START));
    }
    uint32_t get_flash_start() const { return START; }
    uint32_t get_flash_size() const { return BYTES; }
    uint32_t get_sector_size(uint32_t) const { return SECTOR; }

    int erase(uint32_t address, uint32_t size) {
        if (!is_free(address, size, SECTOR)) return -1;
        memset(at(address), 0xFF, size);
        now_us += size / SECTOR * ERASE_US;
        return 0;
    }

    int program(const void *buffer, uint32_t address, uint32_t size) {
        if (!is_free(address, size, 4)) return -1;
        for (uint32_t i = 0; i < size; i++) at(address)[i] &= static_cast<const uint8_t *>(buffer)[i];
        return 0;
    }

  private:
    static uint8_t *at(uintptr_t address) { return reinterpret_cast<uint8_t *>(address); }
    static bool is_free(uint32_t address, uint32_t size, uint32_t unit) {
        return address >= FLASHIAP_APP_ROM_END_ADDR && address + size <= START + BYTES && !(address % unit) &&
               !(size % unit);
    }
};
} // namespace mbed
