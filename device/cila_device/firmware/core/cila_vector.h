/* Arithmetic on vectors whose length is a multiple of CILA_TILE, and on single floats. */
#ifndef CILA_VECTOR_H
#define CILA_VECTOR_H

#include "cila_format.h"

#include <math.h>

/* Squared. */
float cila_distance(const float *a, const float *b, uint32_t length);

/* Moves `vector` that share of the way to `target`. */
void cila_move(float *vector, const float *target, float share, uint32_t length);

/* These may be of any length. */
float cila_dot(const float *a, const float *b, uint32_t length);

/* expf, in a quarter of the C library's code, and with no errno. Results below FLT_MIN are 0. */
float cila_exp(float value);

/* logf, at a third of the C library's cost, for a value that is at least FLT_MIN or is not finite. */
static inline float cila_log(float value) {
    enum { MANTISSA_BITS = 23, BITS_OF_ROOT_HALF = 0x3F3504F3 };
    if (!(value < INFINITY)) return value;
    union {
        float value;
        uint32_t bits;
    } near_one = {value};
    int32_t octaves = (int32_t)(near_one.bits - BITS_OF_ROOT_HALF) >> MANTISSA_BITS;
    near_one.bits -= (uint32_t)octaves << MANTISSA_BITS;
    /* The logarithm of x is 2 atanh((x - 1) / (x + 1)), whose series is short between the two roots. */
    float ratio = (near_one.value - 1) / (near_one.value + 1), square = ratio * ratio;
    return octaves * 0.69314718f + ratio * (2 + square * (2.f / 3 + square * (2.f / 5 + square * (2.f / 7))));
}

/* Both give `a` if `b` is not a number. */
static inline float cila_least(float a, float b) { return b < a ? b : a; }
static inline float cila_most(float a, float b) { return b > a ? b : a; }

#endif
