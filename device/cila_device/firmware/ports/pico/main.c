/* A Pico W or a Pico 2 W as a member of a fleet. */
#include "cila_crc.h"
#include "cila_imu.h"
#include "port.h"

#include <hardware/watchdog.h>
#include <pico/cyw43_arch.h>
#include <pico/rand.h>
#include <pico/stdlib.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#define IDLE_MS 10u
#define WATCHDOG_MS 8000u      /* An RP2040's counts no further. */
#define LONGEST_STEP_S 120u    /* Removing a class erases all lessons' flash, which takes up to 70 s. */
#define MORE_STACK_BYTES 2048u /* Beyond the two scratch banks of 4 kB, which lie just above the heap. */

/* What `cila flash` writes only when it is given a model, so that it lasts as long as that model does. */
typedef struct {
    cila_member_settings_t sensor; /* The sensor's channels under the model's names, and with its units. */
    float units_per_g, units_per_deg_s, unused[2];
    cila_image_t image;
} flashed_model_t;

static const cila_member_settings_t *const settings = (const void *)(XIP_BASE + SETTINGS_AT);
static const flashed_model_t *flashed;
static volatile uint32_t step_s; /* How long the present step has taken. */

static cila_reading_t read_sample(float *sample, uint32_t *lost) {
    float values[CILA_IMU_AXES];
    cila_reading_t reading = sensor_read(values, lost);
    if (reading != CILA_READING_SAMPLE) return reading;
    if (!flashed)
        memcpy(sample, values, sizeof values);
    else
        for (uint32_t axis = 0; axis < flashed->sensor.channels; axis++)
            sample[axis] = values[axis] * (axis < 3 ? flashed->units_per_g : flashed->units_per_deg_s);
    return reading;
}

/* An RP2040 has only the jitter of an oscillator, so each byte is drawn from 32 new samples of it. */
static void fill_at_random(void *bytes, uint32_t count) {
    for (uint8_t *byte = bytes; count--;) *byte++ = (uint8_t)get_rand_32();
}

static bool poll_network(void) { return wifi_poll(settings->wifi_name, settings->wifi_password); }

/* One step can outlast the watchdog, so a timer feeds it for as long as steps keep ending. */
static bool feed_watchdog(__unused repeating_timer_t *timer) {
    if (step_s++ < LONGEST_STEP_S) watchdog_update();
    return true;
}

static cila_port_t port = {.flash = &port_flash,
                           .record_bytes = RECORD_BYTES,
                           .model_bytes = MODEL_BYTES,
                           .trial_bytes = TRIAL_BYTES,
                           .now_us = time_us_64,
                           .random = fill_at_random,
                           .read_sample = read_sample,
                           .has_rate = sensor_has_rate,
                           .set_rate = sensor_set_rate,
                           .poll_network = poll_network,
                           .predicted = console_show,
                           .log = console_log};

static void find_settings(void) {
    const flashed_model_t *found = (const void *)(XIP_BASE + MODEL_AT);
    port.settings = settings;
    if (found->sensor.checksum != cila_record_crc(&found->sensor, sizeof found->sensor)) return;
    flashed = found;
    port.sensor = &found->sensor;
    port.image = &found->image;
}

/* Nothing else uses the C library's heap. */
static void claim_memory(void) {
    extern uint8_t __HeapLimit[];
    uint8_t *start = sbrk(0), *end = __HeapLimit - MORE_STACK_BYTES;
    sbrk(end - start);
    port.memory = start + -(uintptr_t)start % 8;
    port.memory_bytes = (uint32_t)(end - (uint8_t *)port.memory);
}

int main(void) {
    static repeating_timer_t feeder;
    watchdog_enable(WATCHDOG_MS, true);
    add_repeating_timer_ms(1000, feed_watchdog, NULL, &feeder);
    stdio_init_all();
    cyw43_arch_init(); /* The radio has no power until it is first used. */
    sensor_begin();
    find_settings();
    claim_memory();
    for (cila_status_t status = cila_member_begin(&port); status; sleep_ms(5000))
        printf("The board cannot start (status %d); flash it again.\n", status);
    for (;;) {
        step_s = 0;
        bool has_more = cila_member_step();
        console_poll();
        cyw43_arch_poll();
        if (!has_more) cyw43_arch_wait_for_work_until(make_timeout_time_ms(IDLE_MS));
    }
}
