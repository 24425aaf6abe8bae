/* From a timer's readings of an IMU to samples at any rate, through a queue that outlasts a busy main loop.
 *
 * The timer sets the pace, since a sensor's own clock may be off by more than a model allows. A sample is the
 * mean of a power of two of readings, which keeps most faster vibration out of it.
 *
 * An interrupt calls cila_sampler_add, and the main loop on the same core calls all else.
 */
#ifndef CILA_SAMPLER_H
#define CILA_SAMPLER_H

#include "cila_imu.h"

#define CILA_SAMPLER_MAX_HZ 1000.0f /* Of readings, and so of samples. */

typedef int16_t cila_counts_t[CILA_IMU_AXES];

/* Set the first two, and leave the rest zero. Set `imu` only while the queue is empty. */
typedef struct {
    volatile cila_counts_t *queue;
    uint32_t places; /* One always stays free. */
    cila_imu_t imu;

    uint32_t shift; /* A sample has 1 << shift readings. */
    uint32_t readings;
    int32_t sums[CILA_IMU_AXES];
    bool is_spoilt; /* One of this sample's readings failed. */
    volatile uint32_t head, tail;
    volatile uint32_t lost, lost_and_seen;
    uint32_t gap; /* Samples that were lost before the next one in the queue. */
} cila_sampler_t;

/* Empties the queue, and returns the rate at which to add readings. The interrupt must be off meanwhile. */
float cila_sampler_set_rate(cila_sampler_t *sampler, float rate_hz);

/* Takes CILA_IMU_READING_BYTES, or NULL for a failed read. False if the sensor must be started again. */
bool cila_sampler_add(cila_sampler_t *sampler, const uint8_t *reading);

/* The oldest sample, in g and deg/s, and how many were lost just before it. False if the queue is empty. */
bool cila_sampler_take(cila_sampler_t *sampler, float sample[CILA_IMU_AXES], uint32_t *lost);

#endif
