/* Padding, so that neither kernel has to know where a signal ends. */
#include "cila_fast.h"

#include "cila_conv.h"

#include <string.h>

uint32_t cila_buffer_bytes(const cila_layer_t *layer) {
    uint32_t written = ((uint32_t)layer->padding + layer->steps_in) * layer->inputs;
    uint32_t read = (layer->steps_out - 1u) * layer->stride * layer->inputs + cila_taps(layer);
    return cila_round_up(cila_larger(written, read), 4);
}

void cila_convolve(const cila_layer_t *layer, uint8_t *buffer, uint8_t *output, uint32_t *patch) {
    uint8_t *first = cila_first_step(layer, buffer);
    uint8_t *end = first + (uint32_t)layer->steps_in * layer->inputs;
    memset(buffer, layer->zero_point, (size_t)(first - buffer));
    memset(end, layer->zero_point, (size_t)(buffer + cila_buffer_bytes(layer) - end));
    cila_kernel(layer, buffer, output, patch);
}
