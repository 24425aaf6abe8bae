/* A board that serves the serial link, shows alerts on an LED, and prints gestures, words and new states. */
#include "cila_link.h"
#include "cila_settings.h"
#include "port.h"

#ifndef NORMAL_ROOM
#define NORMAL_ROOM CILA_NORMAL_CENTRES
#endif

__attribute__((weak)) void port_show_alert(bool is_alerting) { (void)is_alerting; }

static void on_prediction(const cila_prediction_t *prediction);

static cila_t cila;
static cila_link_t link = {.cila = &cila, .send = port_send, .predicted = on_prediction};

/* For a serial terminal. A host passes over all that is not a frame. */
static void print_line(const char *text) {
    while (*text) port_send((uint8_t)*text++);
    port_send('\r');
    port_send('\n');
}

static void on_prediction(const cila_prediction_t *prediction) {
    port_show_alert(prediction->is_alerting);
    if (prediction->state_changed)
        print_line(prediction->state);
    else if (prediction->event.label)
        print_line(prediction->event.label);
}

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
