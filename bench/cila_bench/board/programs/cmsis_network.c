/* A network on Arm's CMSIS-NN, through the calls that TFLite Micro makes for such layers. */
#include "arm_nnfunctions.h"
#include "network.h"

/* As `packed` in cmsis.py. Biases, multipliers, shifts and weights follow it. */
typedef struct {
    int32_t inputs, outputs, steps_in, steps_out, kernel, stride, padding, input_offset;
} layer_t;

static const cmsis_nn_activation whole_range = {INT8_MIN, INT8_MAX};

static const layer_t *next_layer(const layer_t *layer) {
    return (const layer_t *)((const int32_t *)(layer + 1) + 3 * layer->outputs +
                             layer->outputs * layer->kernel * layer->inputs / 4);
}

static arm_cmsis_nn_status apply(const cmsis_nn_context *work, const layer_t *layer, const int8_t *input,
                                 int8_t *output) {
    int32_t *bias = (int32_t *)(layer + 1);
    cmsis_nn_per_channel_quant_params scales = {bias + layer->outputs, bias + 2 * layer->outputs};
    const int8_t *weights = (const int8_t *)(bias + 3 * layer->outputs);
    cmsis_nn_dims in = {1, 1, layer->steps_in, layer->inputs}, out = {1, 1, layer->steps_out, layer->outputs};
    if (layer->steps_in == 1) {
        cmsis_nn_fc_params dense = {layer->input_offset, 0, INT8_MIN, whole_range};
        cmsis_nn_dims filter = {layer->inputs, 1, 1, layer->outputs};
        return arm_fully_connected_per_channel_s8(work, &dense, &scales, &in, input, &filter, weights, &out,
                                                  bias, &out, output);
    }
    cmsis_nn_conv_params conv = {layer->input_offset, INT8_MIN, {layer->stride, 1},
                                 {layer->padding, 0}, {1, 1},   whole_range};
    cmsis_nn_dims filter = {layer->outputs, 1, layer->kernel, layer->inputs};
    return arm_convolve_wrapper_s8(work, &conv, &scales, &in, input, &filter, weights, &out, bias, &out,
                                   output);
}

static arm_cmsis_nn_status average(const cmsis_nn_context *work, const layer_t *layer, int8_t *values) {
    cmsis_nn_pool_params pool = {{1, 1}, {0, 0}, whole_range};
    cmsis_nn_dims in = {1, 1, layer->steps_out, layer->outputs}, out = {1, 1, 1, layer->outputs};
    return arm_avgpool_s8(work, &pool, &in, values, &in, &out, values);
}

outcome_t run_network(void) {
    uint32_t count = *(const uint32_t *)store_start, third = (uint32_t)(memory_end - memory_start) / 12 * 4;
    const layer_t *first = (const layer_t *)(store_start + 4), *layer = first;
    cmsis_nn_context work = {memory_start + 2 * third, (int32_t)third};
    for (uint32_t i = 0; i < count; i++) layer = next_layer(layer);
    const int8_t *input = (const int8_t *)layer;

    uint32_t started = port_cycles(), output_bytes = 0;
    layer = first;
    for (uint32_t i = 1; i <= count; i++) {
        const layer_t *next = next_layer(layer);
        int8_t *output = (int8_t *)memory_start + i % 2 * third;
        if (apply(&work, layer, input, output)) return (outcome_t){0};
        if (i < count && next->steps_in < layer->steps_out && average(&work, layer, output))
            return (outcome_t){0};
        output_bytes = (uint32_t)(layer->steps_out * layer->outputs);
        input = output;
        layer = next;
    }
    return (outcome_t){port_cycles() - started, input, output_bytes};
}
