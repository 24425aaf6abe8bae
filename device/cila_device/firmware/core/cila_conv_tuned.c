/* The convolution for cores with the DSP extension and an FPU: Cortex-M4F, M7 and M33.
 *
 * SMLAD multiplies two pairs of halfwords and adds both products. A weight halfword is 256 * high + low, for
 * two outputs, so SMLAD on it as it stands sums 256 * HIGH + LOW, and after one SXTB16 it sums LOW alone.
 * That halves the unpacking. HIGH is recovered at the end, which needs |HIGH| < 2^23; the exporter checks it.
 * With four outputs and two steps at a time, 12 instructions make 16 multiplications.
 */
#include "cila_fast.h"

#include "cila_conv.h"

#ifdef CILA_TUNED
#include <string.h>

/* Widens what two steps see to 16 bits, interleaved, so that one LDRD loads two taps of both. */
static void gather(const uint8_t *first, const uint8_t *second, uint32_t *patch, const uint32_t *end) {
#pragma GCC unroll 2
    for (; patch != end; patch += 4, first += 4, second += 4) {
        uint32_t a, b;
        memcpy(&a, first, 4);
        memcpy(&b, second, 4);
        patch[0] = a & 0x00FF00FF;
        patch[1] = b & 0x00FF00FF;
        patch[2] = a >> 8 & 0x00FF00FF;
        patch[3] = b >> 8 & 0x00FF00FF;
    }
}

/* Fills sums[step][output]; an odd output's is still mixed with its neighbour's. It takes all 14 registers,
 * which no compiler manages without spilling, so even the loop's end waits on the stack. */
void cila_multiply(const uint32_t *patch, const uint8_t *weights, const uint32_t *end, uint32_t sums[2][4]);
_Static_assert(CILA_TILE == 4 && CILA_TAP_UNIT == 8, "half the loop takes 4 outputs, and 4 times 2 taps");
__asm__("    .pushsection .text.cila_multiply, \"ax\"\n"
        "    .syntax unified\n"
        "    .global cila_multiply\n"
        "    .thumb_func\n"
        "cila_multiply:\n"
        "    push   {r2-r11, lr}\n"
        "    sub    r2, r2, r0\n"
        "    tst    r2, #32\n" /* A turn takes 16 taps, so an odd 8 start in its middle. */
        "    .irp   sum, r4, r5, r6, r7, r8, r9, r10, r11\n"
        "    mov    \\sum, #0\n"
        "    .endr\n"
        "    bne    2f\n"
        "    .irp   half, 1, 2\n"
        "\\half:\n"
        "    .rept  4\n"
        "    ldrd   r2, r3, [r0], #8\n"
        "    ldrd   r12, lr, [r1], #8\n"
        "    smlad  r5, r2, r12, r5\n"
        "    smlad  r7, r2, lr, r7\n"
        "    smlad  r9, r3, r12, r9\n"
        "    smlad  r11, r3, lr, r11\n"
        "    sxtb16 r12, r12\n"
        "    sxtb16 lr, lr\n"
        "    smlad  r4, r2, r12, r4\n"
        "    smlad  r6, r2, lr, r6\n"
        "    smlad  r8, r3, r12, r8\n"
        "    smlad  r10, r3, lr, r10\n"
        "    .endr\n"
        "    .endr\n"
        "    ldr    r2, [sp]\n"
        "    cmp    r0, r2\n"
        "    bne    1b\n"
        "    pop    {r2, r3}\n"
        "    stm    r3, {r4-r11}\n"
        "    pop    {r4-r11, pc}\n"
        "    .popsection\n");

static inline uint8_t requantise(const uint32_t sums[CILA_TILE], uint32_t lane, uint32_t bias, float scale) {
    uint32_t sum = lane % 2 ? (uint32_t)((int32_t)(sums[lane] - sums[lane - 1]) >> 8) : sums[lane];
    return cila_quantise((float)(int32_t)(sum + bias) * scale, 0);
}

static inline void finish(uint32_t sums[2][CILA_TILE], const cila_requant_t *requant, uint8_t *first,
                          uint8_t *second) {
#pragma GCC unroll 4
    for (uint32_t lane = 0; lane < CILA_TILE; lane++) {
        uint32_t bias = (uint32_t)requant->bias[lane];
        float scale = requant->scale[lane];
        uint8_t early = requantise(sums[0], lane, bias, scale), late = requantise(sums[1], lane, bias, scale);
        first[lane] = early;
        second[lane] = late;
    }
}

void cila_kernel(const cila_layer_t *layer, const uint8_t *padded, uint8_t *output, uint32_t *patch) {
    uint32_t taps = cila_taps(layer), width = layer->outputs, steps = layer->steps_out;
    uint32_t hop = (uint32_t)layer->stride * layer->inputs;
    for (uint32_t step = 0; step < steps; step += 2) {
        uint32_t partner = step + 1 < steps ? step + 1 : step; /* A last odd step is computed twice. */
        gather(padded + step * hop, padded + partner * hop, patch, patch + taps);
        const uint8_t *weights = (const uint8_t *)(layer + 1);
        uint8_t *first = output + step * width, *second = output + partner * width;
        for (const uint8_t *end = first + width; first != end; first += CILA_TILE, second += CILA_TILE) {
            uint32_t sums[2][CILA_TILE];
            cila_multiply(patch, weights, patch + taps, sums);
            const cila_requant_t *requant = (const cila_requant_t *)(weights + CILA_TILE * taps);
            finish(sums, requant, first, second);
            weights = (const uint8_t *)(requant + 1);
        }
    }
}
#endif
