/* The flash controller, the pins and the UART, whose registers are the same on the nRF51 and the nRF52. */
#ifndef NRF_H
#define NRF_H

#include "port.h"

#define GPIO_OUTSET REGISTER(0x50000508)
#define GPIO_OUTCLR REGISTER(0x5000050C)
#define GPIO_PIN_CNF(pin) REGISTER(0x50000700 + 4 * (pin))
enum { PIN_OUTPUT = 3, PIN_INPUT_PULLED_UP = 12 };

cila_status_t nrf_erase(void *context, const uint8_t *page);
cila_status_t nrf_write(void *context, const uint8_t *to, const uint32_t *from, uint32_t bytes);
void nrf_start_uart(uint32_t tx_pin, uint32_t rx_pin);

#endif
