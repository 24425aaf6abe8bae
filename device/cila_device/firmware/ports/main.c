/* A board that serves the serial link. */
#include "cila_link.h"
#include "port.h"

static cila_t cila;
static cila_link_t link = {.cila = &cila, .send = port_send};

int main(void) {
    cila_begin(&cila, &(cila_config_t){.memory = memory_start,
                                       .memory_bytes = (uint32_t)(memory_end - memory_start),
                                       .flash = &port_flash,
                                       .cycles = port_cycles});
    for (;;) {
        for (uint8_t byte; cortex_receive(&byte);) cila_link_receive(&link, byte);
        cortex_sleep(); /* With a sensor, poll it here instead, and pass each sample to cila_link_feed. */
    }
}
