/* What a person sees and types: lines on the USB serial port, and the LED for alerts. */
#include "port.h"

#include <pico/cyw43_arch.h>
#include <pico/stdlib.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* `teach SECONDS LABEL`. Without the word, a terminal's echo or a search for modems would teach the board. */
static const char command[] = "teach ";
#define SECONDS_DIGITS 3

static bool is_alerting;

void console_log(const char *line) { puts(line); }

void console_show(const cila_prediction_t *prediction) {
    if (prediction->state_changed)
        printf("State: %s\n", prediction->state);
    else if (prediction->event.label)
        printf("Event: %s\n", prediction->event.label);
    if (prediction->alert_changed) puts(prediction->is_alerting ? "Alert began." : "Alert ended.");
    is_alerting = prediction->is_alerting;
}

static void obey(const char *line) {
    if (strncmp(line, command, strlen(command))) return;
    const char *seconds = line + strlen(command), *after = seconds + strspn(seconds, "0123456789");
    const char *refusal = after > seconds && after <= seconds + SECONDS_DIGITS && *after == ' '
                              ? cila_member_label(after + 1, (float)atoi(seconds))
                              : "Give the seconds and then the label, as in: teach 10 walking";
    if (refusal)
        printf("Not learned: %s\n", refusal);
    else
        puts("Learned.");
}

/* A line that is cut short keeps a label that is too long, so it is refused. */
static void read_commands(void) {
    static char line[sizeof command + SECONDS_DIGITS + 1 + CILA_MAX_LABEL_BYTES + 1];
    static uint32_t length;
    for (int key; (key = getchar_timeout_us(0)) >= 0;) {
        if (key == '\r' || key == '\n') {
            line[length] = '\0';
            length = 0;
            obey(line);
        } else if (length < sizeof line - 1) {
            line[length++] = (char)key;
        }
    }
}

/* The LED hangs on the radio, whose driver delivers packets while it waits. So it is set here, between the
 * member's steps. A restart of the radio puts it out, so it is lit again each second. */
static void light_led(void) {
    static bool is_lit;
    static absolute_time_t renew_at;
    if (is_lit == is_alerting && !(is_lit && time_reached(renew_at))) return;
    is_lit = is_alerting;
    renew_at = make_timeout_time_ms(1000);
    cyw43_arch_gpio_put(CYW43_WL_GPIO_LED_PIN, is_lit);
}

void console_poll(void) {
    read_commands();
    light_led();
}
