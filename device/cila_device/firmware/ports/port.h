/* What a board's file provides, and what cortex_m.c provides to it. */
#ifndef PORT_H
#define PORT_H

#include "cila.h"
#include "cila_flash.h"

#define REGISTER(address) (*(volatile uint32_t *)(address))

/* The board's side. */
extern const cila_flash_t port_flash;
extern const uint32_t port_uart_irq; /* Raised while a received byte waits. */
void port_start(void);
void port_send(uint8_t byte);
bool port_receive(uint8_t *byte); /* Called from the interrupt. False when no byte waits. */
uint32_t port_cycles(void);
void port_show_alert(bool is_alerting); /* Optional. */

/* Any Cortex-M's side. */
bool cortex_receive(uint8_t *byte); /* False when no byte waits. */
void cortex_sleep(void);            /* Until an interrupt, unless a byte waits. */
uint32_t cortex_ticks(void);        /* SysTick, widened to 32 bits. */
void cortex_print_line(const char *text); /* For a terminal. A host passes over all that is not a frame. */
void cortex_show_prediction(const cila_prediction_t *prediction); /* Its alert, and its event or new state. */

/* From the linker script: the flash for `port_flash`, and all the RAM that nothing else took. */
extern const uint8_t store_start[];
extern uint8_t memory_start[], memory_end[];

#endif
