/* QEMU's micro:bit, an nRF51, on which the nRF52840's flash and UART drivers can run. */
#include "nrf.h"

const cila_flash_t port_flash = {store_start, 1024, 48 * 1024, 96 * 1024, nrf_erase, nrf_write, NULL};

void port_start(void) { nrf_start_uart(24, 25); }
