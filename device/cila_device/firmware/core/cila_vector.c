#include "cila_fast.h"

#include "cila_vector.h"

float cila_distance(const float *a, const float *b, uint32_t length) {
    float sum = 0;
#pragma GCC unroll 4
    for (const float *end = a + length; a != end; a += CILA_TILE, b += CILA_TILE)
        for (uint32_t i = 0; i < CILA_TILE; i++) sum += (a[i] - b[i]) * (a[i] - b[i]);
    return sum;
}

void cila_move(float *vector, const float *target, float share, uint32_t length) {
    for (const float *end = target + length; target != end; vector += CILA_TILE, target += CILA_TILE)
        for (uint32_t i = 0; i < CILA_TILE; i++) vector[i] += (target[i] - vector[i]) * share;
}

float cila_dot(const float *a, const float *b, uint32_t length) {
    float sum = 0;
#pragma GCC unroll 4
    for (const float *end = a + length; a != end;) sum += *a++ * *b++;
    return sum;
}

float cila_exp(float value) {
    enum { MANTISSA_BITS = 23, LARGEST = 88, LEAST = -87 };
    if (!(value <= LARGEST)) return value * INFINITY; /* Which keeps a NaN. */
    if (value < LEAST) return 0;
    int32_t octaves = (int32_t)(value * 1.44269504f + 128.5f) - 128;
    /* ln 2 comes in two parts, the first so short that its product is exact. */
    float rest = value - octaves * 0.693359375f + octaves * 2.12194440e-4f;
    float tail = 1.f / 24 + rest * (1.f / 120 + rest * (1.f / 720 + rest * (1.f / 5040)));
    union {
        float value;
        uint32_t bits;
    } result = {1 + rest * (1 + rest * (1.f / 2 + rest * (1.f / 6 + rest * tail)))};
    result.bits += (uint32_t)octaves << MANTISSA_BITS;
    return result.value;
}
