/* The IMU on I2C0, with SDA on GP4 and SCL on GP5.
 *
 * A whole read fits in the I2C controller's queues of 16. So the timer's interrupt never waits: it collects
 * the last reading and orders the next. The main loop uses the bus only while no sensor is running.
 */
#include "cila_sampler.h"
#include "port.h"

#include <hardware/i2c.h>
#include <hardware/irq.h>
#include <hardware/sync.h>
#include <pico/stdlib.h>
#include <stdio.h>

#define SDA PICO_DEFAULT_I2C_SDA_PIN
#define SCL PICO_DEFAULT_I2C_SCL_PIN
#define BUS_HZ 400000u
#define READ_US 700u /* A read is 17 bytes on the bus, which take about 0.45 ms. */
#define TIMEOUT_US 2000u
#define SEARCH_MS 1000u
#define SEARCHES_PER_REMINDER 30u

static volatile cila_counts_t queue[QUEUE_SAMPLES + 1];
static cila_sampler_t sampler = {.queue = queue, .places = count_of(queue)};
static uint32_t alarm;
static uint32_t period, due_us, due_fraction; /* `period` and `due_fraction` are in 65,536ths of a µs. */
static volatile bool is_running, is_reading;

static void __not_in_flash_func(order_reading)(void) {
    i2c0_hw->data_cmd = sampler.imu.reading_at;
    for (uint32_t i = 1; i <= CILA_IMU_READING_BYTES; i++)
        i2c0_hw->data_cmd = I2C_IC_DATA_CMD_CMD_BITS | (i == 1 ? I2C_IC_DATA_CMD_RESTART_BITS : 0) |
                            (i == CILA_IMU_READING_BYTES ? I2C_IC_DATA_CMD_STOP_BITS : 0);
}

/* After a missing acknowledgement the controller drops all orders, so the reading stays short. */
static bool __not_in_flash_func(collect_reading)(uint8_t *reading) {
    if (!is_reading || i2c0_hw->rxflr != CILA_IMU_READING_BYTES) return false;
    for (uint32_t i = 0; i < CILA_IMU_READING_BYTES; i++) reading[i] = (uint8_t)i2c0_hw->data_cmd;
    return true;
}

/* An alarm in the past would not ring for 71 minutes. A late one leaves time for the read, and catches up. */
static void __not_in_flash_func(set_alarm)(void) {
    due_fraction += period;
    due_us += due_fraction >> 16;
    due_fraction &= 0xFFFF;
    uint32_t earliest_us = timer_hw->timerawl + READ_US;
    timer_hw->alarm[alarm] = (int32_t)(due_us - earliest_us) > 0 ? due_us : earliest_us;
}

static void __not_in_flash_func(on_alarm)(void) {
    timer_hw->intr = 1u << alarm;
    uint8_t reading[CILA_IMU_READING_BYTES];
    if (!cila_sampler_add(&sampler, collect_reading(reading) ? reading : NULL) && is_reading)
        is_running = false;
    is_reading = is_running;
    if (is_reading) order_reading();
    set_alarm();
}

uint32_t sensor_irq(void) { return hardware_alarm_get_irq_num(alarm); }

void sensor_begin(void) {
    alarm = (uint32_t)hardware_alarm_claim_unused(true);
    irq_set_exclusive_handler(sensor_irq(), on_alarm);
    irq_set_priority(sensor_irq(), PICO_HIGHEST_IRQ_PRIORITY);
    hw_set_bits(&timer_hw->inte, 1u << alarm);
    irq_set_enabled(sensor_irq(), true);
}

bool sensor_has_rate(float rate_hz) { return rate_hz >= MIN_RATE_HZ && rate_hz <= MAX_RATE_HZ; }

void sensor_set_rate(float rate_hz) {
    uint32_t state = save_and_disable_interrupts();
    period = (uint32_t)(65536 * 1e6f / cila_sampler_set_rate(&sampler, rate_hz));
    due_us = timer_hw->timerawl;
    set_alarm();
    timer_hw->intr = 1u << alarm; /* An alarm that rang meanwhile is put off too. */
    irq_clear(sensor_irq());
    restore_interrupts(state);
}

/* After a timeout the SDK leaves the controller as it is, which would spoil the next probe. */
static bool read_register(__unused void *context, uint8_t address, uint8_t at, uint8_t *value) {
    bool is_read = i2c_write_timeout_us(i2c0, address, &at, 1, true, TIMEOUT_US) == 1 &&
                   i2c_read_timeout_us(i2c0, address, value, 1, false, TIMEOUT_US) == 1;
    if (!is_read) i2c_init(i2c0, BUS_HZ);
    return is_read;
}

static bool write_register(__unused void *context, uint8_t address, uint8_t at, uint8_t value) {
    return i2c_write_timeout_us(i2c0, address, (uint8_t[]){at, value}, 2, false, TIMEOUT_US) == 2;
}

static void wait_ms(__unused void *context, uint32_t ms) { sleep_ms(ms); }

/* A sensor that was cut off within a byte holds SDA low until it has had up to nine more clocks. */
static void reset_bus(void) {
    for (uint pin = SDA; pin <= SCL; pin++) {
        gpio_init(pin);
        gpio_pull_up(pin);
    }
    for (uint32_t edge = 0; edge < 2 * 9; edge++) {
        gpio_set_dir(SCL, edge % 2 ? GPIO_IN : GPIO_OUT);
        busy_wait_us(5);
    }
    i2c_init(i2c0, BUS_HZ);
    for (uint pin = SDA; pin <= SCL; pin++) gpio_set_function(pin, GPIO_FUNC_I2C);
}

/* The controller keeps the address of the last transfer, which the interrupt goes on to use. */
static void search(void) {
    static absolute_time_t next_search;
    static uint32_t failures;
    if (!time_reached(next_search)) return;
    next_search = make_timeout_time_ms(SEARCH_MS);
    reset_bus();
    if (cila_imu_start(&sampler.imu, &(cila_i2c_t){read_register, write_register, wait_ms, NULL})) {
        printf("Found an %s at address 0x%02X.\n", sampler.imu.name, sampler.imu.address);
        failures = 0;
        is_running = true;
    } else if (failures++ % SEARCHES_PER_REMINDER == 0) {
        puts("No MPU-6050 or LSM6DS answers; check its power, SDA on GP4, and SCL on GP5.");
    }
}

cila_reading_t sensor_read(float *sample, uint32_t *lost) {
    bool was_running = is_running; /* Read first, so that a stopped sensor's queue is certainly empty. */
    if (cila_sampler_take(&sampler, sample, lost)) return CILA_READING_SAMPLE;
    if (was_running) return CILA_READING_NONE;
    search();
    return is_running ? CILA_READING_NONE : CILA_READING_UNPLUGGED;
}
