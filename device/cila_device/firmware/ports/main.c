/* A board that serves the serial link, shows alerts on an LED, and prints gestures, words and new states. */
#include "cila_link.h"
#include "cila_settings.h"
#include "port.h"

#ifndef NORMAL_ROOM
#define NORMAL_ROOM CILA_NORMAL_CENTRES
#endif

static cila_t cila;
static cila_link_t link = {.cila = &cila, .send = port_send, .predicted = cortex_show_prediction};

int main(void) {
    cila_begin(&cila, &(cila_config_t){.memory = memory_start,
                                       .memory_bytes = (uint32_t)(memory_end - memory_start),
                                       .flash = &port_flash,
                                       .cycles = port_cycles,
                                       .sensitivity = CILA_SENSITIVITY,
                                       .settle_s = CILA_SETTLE_S,
                                       .normal_centres = NORMAL_ROOM});
    for (;;) {
        for (uint8_t byte; cortex_receive(&byte);) cila_link_receive(&link, byte);
        cortex_sleep(); /* With a sensor, poll it here instead, and pass each sample to cila_link_feed. */
    }
}
