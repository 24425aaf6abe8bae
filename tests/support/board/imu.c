/* One sampler with a short queue, for ctypes. */
#include "cila_sampler.h"

static volatile cila_counts_t queue[101];
cila_sampler_t sampler = {.queue = queue, .places = 101};

bool start(const cila_i2c_t *bus, uint8_t *address, uint8_t *reading_at) {
    bool found = cila_imu_start(&sampler.imu, bus);
    *address = sampler.imu.address;
    *reading_at = sampler.imu.reading_at;
    return found;
}
