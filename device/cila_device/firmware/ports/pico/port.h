/* The parts of the Pico's port. One core runs them all, and polls the radio.
 *
 * The flash cannot be read while it is written, and an erase takes up to 0.4 s. Only the sensor's interrupt
 * stays on meanwhile, so all that it runs and reads must be in RAM.
 */
#ifndef PORT_H
#define PORT_H

#include "cila_member.h"

extern const cila_flash_t port_flash;

void sensor_begin(void);
uint32_t sensor_irq(void);
bool sensor_has_rate(float rate_hz);
void sensor_set_rate(float rate_hz);
cila_reading_t sensor_read(float *sample, uint32_t *lost); /* In g and deg/s. */

/* True while the board has an address. */
bool wifi_poll(const char *name, const char *password);

/* The USB serial port and the LED. */
void console_log(const char *line);
void console_show(const cila_prediction_t *prediction);
void console_poll(void);

#endif
