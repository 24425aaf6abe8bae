/* The core on a 32-bit RISC-V, as a Linux process whose standard streams are the serial link.
 *
 * Before any frame it reads the pages in a slot, and then the whole of its flash.
 */
#include "cila_link.h"

#include <string.h>

enum { PAGE = 4096, PAGES = 80, READ = 63, WRITE = 64, EXIT = 93 };

static _Alignas(16) uint8_t store[PAGES * PAGE];
static uint64_t memory[8192];
static uint8_t sent[1 << 16];
static uint32_t sent_bytes;

static long linux_call(long number, long file, void *data, long bytes) {
    register long a0 __asm__("a0") = file, a1 __asm__("a1") = (long)data, a2 __asm__("a2") = bytes;
    register long a7 __asm__("a7") = number;
    __asm__ volatile("ecall" : "+r"(a0) : "r"(a1), "r"(a2), "r"(a7) : "memory");
    return a0;
}

static uint32_t read_some(void *data, uint32_t most) {
    long bytes = linux_call(READ, 0, data, most);
    if (bytes <= 0) linux_call(EXIT, 0, NULL, 0);
    return bytes;
}

static cila_status_t erase(void *context, const uint8_t *page) {
    memset((uint8_t *)context + (page - store), 0xFF, PAGE);
    return CILA_OK;
}

static cila_status_t program(void *context, const uint8_t *to, const uint32_t *from, uint32_t bytes) {
    memcpy((uint8_t *)context + (to - store), from, bytes);
    return CILA_OK;
}

static void send(uint8_t byte) { sent[sent_bytes++] = byte; }

void _start(void) {
    static cila_t cila;
    static cila_link_t link = {.cila = &cila, .send = send};
    uint8_t slot_pages, received[512];
    read_some(&slot_pages, 1);
    for (uint32_t at = 0; at < sizeof store;) at += read_some(store + at, sizeof store - at);
    cila_flash_t flash = {store,   PAGE, slot_pages * PAGE, (PAGES - 2 * slot_pages) * PAGE, erase,
                          program, store};
    cila_begin(&cila, &(cila_config_t){memory, sizeof memory, .flash = &flash,
                                       .normal_centres = CILA_NORMAL_CENTRES});
    for (;; sent_bytes = 0) {
        for (uint32_t i = 0, count = read_some(received, sizeof received); i < count; i++)
            cila_link_receive(&link, received[i]);
        linux_call(WRITE, 1, sent, sent_bytes);
    }
}
