/* A network on Cila's kernels. */
#include "cila_conv.h"
#include "network.h"

#include <string.h>

static void average(const cila_layer_t *layer, uint8_t *output) {
    for (uint32_t channel = 0; channel < layer->outputs; channel++)
        output[channel] =
            (cila_channel_sum(layer, output, channel) + layer->steps_out / 2) / layer->steps_out;
}

outcome_t run_network(void) {
    uint32_t count = *(const uint32_t *)store_start, third = (uint32_t)(memory_end - memory_start) / 12 * 4;
    const cila_layer_t *first = (const cila_layer_t *)(store_start + 4), *layer = first;
    uint8_t *buffers[2] = {memory_start, memory_start + third}, *output = NULL;
    uint32_t *patch = (uint32_t *)(memory_start + 2 * third), output_bytes = 0;
    for (uint32_t i = 0; i < count; i++) layer = cila_next_layer(layer);
    memcpy(cila_first_step(first, buffers[0]), layer, (size_t)first->steps_in * first->inputs);

    uint32_t started = port_cycles();
    layer = first;
    for (uint32_t i = 1; i <= count; i++) {
        const cila_layer_t *next = cila_next_layer(layer);
        output = i < count ? cila_first_step(next, buffers[i % 2]) : buffers[i % 2];
        output_bytes = (uint32_t)layer->steps_out * layer->outputs;
        cila_convolve(layer, buffers[1 - i % 2], output, patch);
        if (i < count && next->steps_in < layer->steps_out) average(layer, output);
        layer = next;
    }
    return (outcome_t){port_cycles() - started, output, output_bytes};
}
