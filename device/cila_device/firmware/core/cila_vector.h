/* Arithmetic on vectors whose length is a multiple of CILA_TILE. */
#ifndef CILA_VECTOR_H
#define CILA_VECTOR_H

#include "cila_format.h"

/* Squared. */
float cila_distance(const float *a, const float *b, uint32_t length);

/* Moves `vector` that share of the way to `target`. */
void cila_move(float *vector, const float *target, float share, uint32_t length);

/* Both give `a` if `b` is not a number. */
static inline float cila_least(float a, float b) { return b < a ? b : a; }
static inline float cila_most(float a, float b) { return b > a ? b : a; }

#endif
