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
