/* QEMU's mps2-an386: a Cortex-M4F with a CMSDK UART, and RAM standing in for flash. */
#include "port.h"

#include <string.h>

#define UART_DATA REGISTER(0x40004000)
#define UART_STATE REGISTER(0x40004004)
#define UART_CTRL REGISTER(0x40004008)
#define UART_INTCLEAR REGISTER(0x4000400C)
#define UART_BAUDDIV REGISTER(0x40004010)
#define FPGAIO_LED REGISTER(0x40028000)
enum { TX = 1, RX = 2, RX_INTERRUPT = 8, PAGE_BYTES = 4096 };

static cila_status_t erase(void *context, const uint8_t *page) {
    (void)context;
    memset((uint8_t *)page, 0xFF, PAGE_BYTES);
    return CILA_OK;
}

static cila_status_t write(void *context, const uint8_t *to, const uint32_t *from, uint32_t bytes) {
    (void)context;
    for (uint32_t i = 0; i < bytes / 4; i++) REGISTER(to + 4 * i) &= from[i]; /* Flash only clears bits. */
    return CILA_OK;
}

const cila_flash_t port_flash = {store_start, PAGE_BYTES, 128 * 1024, 704 * 1024, erase, write, NULL};
const uint32_t port_uart_irq = 0;

void port_start(void) {
    UART_BAUDDIV = 25000000 / CILA_BAUD;
    UART_CTRL = TX | RX | RX_INTERRUPT;
}

void port_send(uint8_t byte) {
    while (UART_STATE & TX) continue;
    UART_DATA = byte;
}

bool port_receive(uint8_t *byte) {
    UART_INTCLEAR = RX;
    if (!(UART_STATE & RX)) return false;
    *byte = (uint8_t)UART_DATA;
    return true;
}

void port_show_alert(bool is_alerting) { FPGAIO_LED = is_alerting; }

/* QEMU has no cycles, so this counts instructions: each takes 64 ns under -icount shift=6, a tick 40 ns. */
uint32_t port_cycles(void) {
    static uint32_t last;
    static uint64_t ticks;
    uint32_t now = cortex_ticks();
    ticks += now - last;
    last = now;
    return (uint32_t)(ticks * 5 / 8);
}
