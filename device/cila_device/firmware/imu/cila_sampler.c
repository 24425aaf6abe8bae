#include "cila_sampler.h"

/* A port names a section in RAM for what its interrupt runs, if that goes on while the flash is written. */
#ifdef CILA_RAM_SECTION
#define IN_RAM __attribute__((section(CILA_RAM_SECTION)))
#else
#define IN_RAM
#endif

float cila_sampler_set_rate(cila_sampler_t *sampler, float rate_hz) {
    *sampler = (cila_sampler_t){.queue = sampler->queue, .places = sampler->places, .imu = sampler->imu};
    for (; 2 * rate_hz <= CILA_SAMPLER_MAX_HZ; rate_hz *= 2) sampler->shift++;
    return rate_hz;
}

static IN_RAM uint32_t after(const cila_sampler_t *sampler, uint32_t place) {
    return place + 1 == sampler->places ? 0 : place + 1;
}

/* A chip whose power dipped is asleep and reads as zeros, and a bus with no chip reads as ones. */
static IN_RAM bool is_live(const uint8_t *reading) {
    for (uint32_t i = 1; i < CILA_IMU_READING_BYTES; i++)
        if (reading[i] != reading[0]) return true;
    return false;
}

/* After a loss nothing joins the queue until it is empty. So there is one gap, at a known place. */
static IN_RAM void end_sample(cila_sampler_t *sampler) {
    uint32_t head = sampler->head;
    for (uint32_t axis = 0; axis < CILA_IMU_AXES; axis++) {
        int32_t half = (1 << sampler->shift) >> 1;
        sampler->queue[head][axis] = (int16_t)((sampler->sums[axis] + half) >> sampler->shift);
        sampler->sums[axis] = 0;
    }
    if (sampler->is_spoilt || sampler->lost != sampler->lost_and_seen ||
        after(sampler, head) == sampler->tail)
        sampler->lost++;
    else
        sampler->head = after(sampler, head);
    sampler->readings = 0;
    sampler->is_spoilt = false;
}

IN_RAM bool cila_sampler_add(cila_sampler_t *sampler, const uint8_t *reading) {
    const cila_imu_t *imu = &sampler->imu;
    bool is_good = reading && is_live(reading);
    for (uint32_t axis = 0; is_good && axis < CILA_IMU_AXES; axis++)
        sampler->sums[axis] += (int16_t)(reading[imu->high_bytes[axis]] << 8 | reading[imu->low_bytes[axis]]);
    sampler->is_spoilt |= !is_good;
    if (++sampler->readings >> sampler->shift) end_sample(sampler);
    return is_good;
}

bool cila_sampler_take(cila_sampler_t *sampler, float sample[CILA_IMU_AXES], uint32_t *lost) {
    uint32_t lost_so_far = sampler->lost; /* Read first: no sample can join the queue after these losses. */
    uint32_t tail = sampler->tail;
    if (tail == sampler->head) {
        sampler->gap += lost_so_far - sampler->lost_and_seen;
        sampler->lost_and_seen = lost_so_far;
        return false;
    }
    for (uint32_t axis = 0; axis < CILA_IMU_AXES; axis++)
        sample[axis] =
            sampler->queue[tail][axis] * (axis < 3 ? sampler->imu.g_per_count : sampler->imu.deg_s_per_count);
    sampler->tail = after(sampler, tail);
    *lost = sampler->gap;
    sampler->gap = 0;
    return true;
}
