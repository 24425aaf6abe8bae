/* A second main(), for tests and benchmarks: it runs a bare int8 network once for each frame it receives.
 *
 * The store holds the number of layers, the layers, and the input. A layer of one step after a longer one
 * sees that one's average. The reply is the cycles taken and the last layer's output.
 */
#include "cila_conv.h"
#include "cila_frame.h"
#include "port.h"

#include <string.h>

static void average(const cila_layer_t *layer, uint8_t *output) {
    for (uint32_t channel = 0; channel < layer->outputs; channel++)
        output[channel] =
            (cila_channel_sum(layer, output, channel) + layer->steps_out / 2) / layer->steps_out;
}

static void run(cila_sender_t *reply) {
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
    uint32_t cycles = port_cycles() - started;
    cila_frame_add(reply, &cycles, sizeof cycles);
    cila_frame_add(reply, output, output_bytes);
}

int main(void) {
    static cila_receiver_t receiver;
    for (;;) {
        uint8_t byte;
        while (!cortex_receive(&byte)) cortex_sleep();
        if (!cila_frame_receive(&receiver, byte)) continue;
        cila_header_t header = {CILA_KIND_REPLY, CILA_OK, receiver.frame.header.sequence};
        cila_sender_t reply = cila_frame_begin(port_send, header);
        run(&reply);
        cila_frame_end(&reply);
    }
}
