/* Finding and starting an MPU-6050 or an LSM6DS on I2C, at ±8 g and ±2,000 deg/s. */
#ifndef CILA_IMU_H
#define CILA_IMU_H

#include <stdbool.h>
#include <stdint.h>

#define CILA_IMU_AXES 6u           /* Acceleration along x, y and z, and then rotation about them. */
#define CILA_IMU_READING_BYTES 14u /* Both chips have those and a temperature in one run of registers. */

/* `read` and `write` are false unless the chip acknowledges. */
typedef struct {
    bool (*read)(void *context, uint8_t address, uint8_t at, uint8_t *value);
    bool (*write)(void *context, uint8_t address, uint8_t at, uint8_t value);
    void (*wait_ms)(void *context, uint32_t ms);
    void *context;
} cila_i2c_t;

/* Where a chip's readings are, and what they mean. */
typedef struct {
    const char *name;
    uint8_t address, reading_at;
    uint8_t high_bytes[CILA_IMU_AXES], low_bytes[CILA_IMU_AXES]; /* Places in a reading. */
    float g_per_count, deg_s_per_count;
} cila_imu_t;

/* False if no chip answers. With one, it takes 0.2 s, and the readings are then valid. */
bool cila_imu_start(cila_imu_t *imu, const cila_i2c_t *bus);

#endif
