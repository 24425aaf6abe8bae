#include "nrf.h"

#define CLOCK_HFCLKSTART REGISTER(0x40000000)
#define CLOCK_HFCLKSTARTED REGISTER(0x40000100)
#define NVMC_READY REGISTER(0x4001E400)
#define NVMC_CONFIG REGISTER(0x4001E504)
#define NVMC_ERASEPAGE REGISTER(0x4001E508)
#define UART_STARTRX REGISTER(0x40002000)
#define UART_STARTTX REGISTER(0x40002008)
#define UART_RXDRDY REGISTER(0x40002108)
#define UART_TXDRDY REGISTER(0x4000211C)
#define UART_INTENSET REGISTER(0x40002304)
#define UART_ENABLE REGISTER(0x40002500)
#define UART_PSELTXD REGISTER(0x4000250C)
#define UART_PSELRXD REGISTER(0x40002514)
#define UART_RXD REGISTER(0x40002518)
#define UART_TXD REGISTER(0x4000251C)
#define UART_BAUDRATE REGISTER(0x40002524)
enum { READ_ONLY = 0, WRITE_ENABLED = 1, ERASE_ENABLED = 2 };
enum { UART_ENABLED = 4, ON_RXDRDY = 4, BAUD_115200 = 0x01D7E000 };
_Static_assert(CILA_BAUD == 115200, "BAUDRATE takes its values from a table");

const uint32_t port_uart_irq = 2;

static void await_flash(void) {
    __asm__ volatile("dsb" ::: "memory");
    while (!NVMC_READY) continue;
}

static void allow(uint32_t access) {
    await_flash();
    NVMC_CONFIG = access;
    await_flash();
}

/* The controller reports no errors. The core finds them by reading back. */
cila_status_t nrf_erase(void *context, const uint8_t *page) {
    (void)context;
    allow(ERASE_ENABLED);
    NVMC_ERASEPAGE = (uint32_t)page;
    allow(READ_ONLY);
    return CILA_OK;
}

cila_status_t nrf_write(void *context, const uint8_t *to, const uint32_t *from, uint32_t bytes) {
    (void)context;
    allow(WRITE_ENABLED);
    for (uint32_t i = 0; i < bytes / 4; i++) {
        REGISTER(to + 4 * i) = from[i];
        await_flash();
    }
    allow(READ_ONLY);
    return CILA_OK;
}

void nrf_start_uart(uint32_t tx_pin, uint32_t rx_pin) {
    CLOCK_HFCLKSTART = 1; /* The internal oscillator is too loose for a UART. */
    while (!CLOCK_HFCLKSTARTED) continue;
    GPIO_OUTSET = 1u << tx_pin;
    GPIO_PIN_CNF(tx_pin) = PIN_OUTPUT;
    GPIO_PIN_CNF(rx_pin) = PIN_INPUT_PULLED_UP;
    UART_PSELTXD = tx_pin;
    UART_PSELRXD = rx_pin;
    UART_BAUDRATE = BAUD_115200;
    UART_ENABLE = UART_ENABLED;
    UART_INTENSET = ON_RXDRDY;
    UART_STARTRX = 1;
    UART_STARTTX = 1;
}

void port_send(uint8_t byte) {
    UART_TXDRDY = 0;
    UART_TXD = byte;
    while (!UART_TXDRDY) continue;
}

bool port_receive(uint8_t *byte) {
    if (!UART_RXDRDY) return false;
    UART_RXDRDY = 0; /* Before the read, which raises it again if the FIFO holds more. */
    *byte = (uint8_t)UART_RXD;
    return true;
}

uint32_t port_cycles(void) { return cortex_ticks(); }
