/* The convolution in plain C, for any processor. The tuned kernel must give the same bytes. */
#include "cila_fast.h"

#include "cila_conv.h"

#ifndef CILA_TUNED

static uint8_t requantise(int32_t sum, const cila_requant_t *requant, uint32_t lane) {
    return cila_quantise((float)((int64_t)sum + requant->bias[lane]) * requant->scale[lane], 0);
}

/* A halfword holds the weights of two outputs as 256 * high + low. */
static void multiply(int32_t sums[2], int32_t packed, int32_t input) {
    int32_t low = (int8_t)packed;
    sums[0] += low * input;
    sums[1] += (packed - low) / 256 * input;
}

void cila_kernel(const cila_layer_t *layer, const uint8_t *padded, uint8_t *output, uint32_t *patch) {
    (void)patch;
    uint32_t taps = cila_taps(layer);
    for (uint32_t step = 0; step < layer->steps_out; step++) {
        const uint8_t *seen = padded + step * layer->stride * layer->inputs;
        const int16_t *weights = (const int16_t *)(layer + 1);
        for (uint32_t channel = 0; channel < layer->outputs; channel += CILA_TILE) {
            int32_t sums[CILA_TILE] = {0};
            for (uint32_t tap = 0; tap < taps; tap += 4) {
                for (uint32_t odd = 0; odd < 2; odd++) {
                    multiply(&sums[0], *weights++, seen[tap + odd]);
                    multiply(&sums[0], *weights++, seen[tap + odd + 2]);
                    multiply(&sums[2], *weights++, seen[tap + odd]);
                    multiply(&sums[2], *weights++, seen[tap + odd + 2]);
                }
            }
            const cila_requant_t *requant = (const cila_requant_t *)weights;
            for (uint32_t lane = 0; lane < CILA_TILE; lane++)
                *output++ = requantise(sums[lane], requant, lane);
            weights = (const int16_t *)(requant + 1);
        }
    }
}
#endif
