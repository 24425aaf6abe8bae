/* Nordic's nRF52840 DK (PCA10056), talking through its debugger's virtual COM port. */
#include "nrf.h"

#define APPROTECT_DISABLE REGISTER(0x40000558)
#define POWER_DCDCEN REGISTER(0x40000578)
#define UICR_APPROTECT REGISTER(0x10001208)
#define NVMC_ICACHECNF REGISTER(0x4001E540)
enum { RTS_PIN = 5, TX_PIN = 6, RX_PIN = 8, LED1_PIN = 13, DEBUG_ALLOWED = 0x5A };

const cila_flash_t port_flash = {store_start, 4096, 128 * 1024, 704 * 1024, nrf_erase, nrf_write, NULL};

void port_start(void) {
    /* From build code F on, the chip locks its debug port unless firmware agrees to what UICR says. pyOCD
     * would unlock it by erasing everything, lessons included. */
    if ((UICR_APPROTECT & 0xFF) == DEBUG_ALLOWED) APPROTECT_DISABLE = DEBUG_ALLOWED;
    NVMC_ICACHECNF = 1;
    POWER_DCDCEN = 1; /* The energy estimates assume it. It needs inductors, which the DK has. */
    /* The debugger guesses from RTS whether there is flow control. Held low, it sends either way. */
    GPIO_PIN_CNF(RTS_PIN) = PIN_OUTPUT;
    nrf_start_uart(TX_PIN, RX_PIN);
    port_show_alert(false);
    GPIO_PIN_CNF(LED1_PIN) = PIN_OUTPUT;
}

void port_show_alert(bool is_alerting) {
    if (is_alerting)
        GPIO_OUTCLR = 1u << LED1_PIN; /* It lights while its pin is low. */
    else
        GPIO_OUTSET = 1u << LED1_PIN;
}
