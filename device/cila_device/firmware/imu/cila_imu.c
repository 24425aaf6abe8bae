/* Registers are named as in InvenSense's register map and ST's data sheets. */
#include "cila_imu.h"

#include <stddef.h>

/* An MPU-6050 needs this long to reset, and an LSM6DS3's gyroscope 80 ms to start. */
#define SETTLE_MS 100u

typedef struct {
    uint8_t at, value;
} setting_t;

typedef struct {
    cila_imu_t imu; /* A pin adds 1 to its address. */
    uint8_t who_am_i;
    uint8_t identities[5]; /* These and the settings end with a zero. */
    setting_t reset, settings[4];
} chip_t;

static const chip_t chips[] = {
    {.imu = {.name = "MPU-6050",
             .address = 0x68,
             .reading_at = 0x3B, /* ACCEL_XOUT_H */
             .high_bytes = {0, 2, 4, 8, 10, 12},
             .low_bytes = {1, 3, 5, 9, 11, 13},
             .g_per_count = 1 / 4096.0f,
             .deg_s_per_count = 1 / 16.4f},
     .who_am_i = 0x75,
     .identities = {0x68, 0x70},  /* Many modules that are sold as an MPU-6050 have an MPU-6500. */
     .reset = {0x6B, 0x80},       /* It leaves the filters at their widest, and readings at 1 kHz or more. */
     .settings = {{0x6B, 0x01},   /* PWR_MGMT_1: awake, on the gyroscope's clock. */
                  {0x1B, 0x18},   /* GYRO_CONFIG */
                  {0x1C, 0x10}}}, /* ACCEL_CONFIG */
    {.imu = {.name = "LSM6DS",
             .address = 0x6A,
             .reading_at = 0x20, /* OUT_TEMP_L */
             .high_bytes = {9, 11, 13, 3, 5, 7},
             .low_bytes = {8, 10, 12, 2, 4, 6},
             .g_per_count = 0.000244f,
             .deg_s_per_count = 0.07f},
     .who_am_i = 0x0F,
     .identities = {0x69, 0x6A, 0x6B, 0x6C}, /* DS3 and DS33; DS3TR-C, DSL and DSM; DSR; DSO and DSOX. */
     .reset = {0x12, 0x01},
     .settings = {{0x12, 0x44},   /* CTRL3_C: reads move on to the next register, and never tear a value. */
                  {0x10, 0x7C},   /* CTRL1_XL: 833 Hz. */
                  {0x11, 0x7C}}}, /* CTRL2_G: 833 Hz. */
};

/* Other chips share these addresses, such as the DS3231 clock, so nothing is written before this is true. */
static bool is_at(const chip_t *chip, const cila_i2c_t *bus, uint8_t address) {
    uint8_t identity;
    if (!bus->read(bus->context, address, chip->who_am_i, &identity)) return false;
    for (const uint8_t *known = chip->identities; *known; known++)
        if (*known == identity) return true;
    return false;
}

static bool set_up(const chip_t *chip, const cila_i2c_t *bus, uint8_t address) {
    if (!bus->write(bus->context, address, chip->reset.at, chip->reset.value)) return false;
    bus->wait_ms(bus->context, SETTLE_MS);
    for (const setting_t *setting = chip->settings; setting->at; setting++)
        if (!bus->write(bus->context, address, setting->at, setting->value)) return false;
    bus->wait_ms(bus->context, SETTLE_MS);
    /* A range that did not take would scale every sample wrongly, with no other sign. */
    for (const setting_t *setting = chip->settings; setting->at; setting++) {
        uint8_t value;
        if (!bus->read(bus->context, address, setting->at, &value) || value != setting->value) return false;
    }
    return true;
}

bool cila_imu_start(cila_imu_t *imu, const cila_i2c_t *bus) {
    for (size_t i = 0; i < sizeof chips / sizeof *chips; i++)
        for (uint8_t address = chips[i].imu.address; address <= chips[i].imu.address + 1; address++) {
            if (!is_at(&chips[i], bus, address) || !set_up(&chips[i], bus, address)) continue;
            *imu = chips[i].imu;
            imu->address = address;
            return true;
        }
    return false;
}
