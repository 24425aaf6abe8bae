/* What network.c needs of a library of kernels. */
#ifndef NETWORK_H
#define NETWORK_H

#include "port.h"

typedef struct {
    uint32_t cycles;
    const void *output; /* The last layer's. */
    uint32_t output_bytes;
} outcome_t;

/* The store holds the number of layers, the layers, and the input. A layer of one step after a longer one
 * sees that one's average. */
outcome_t run_network(void);

#endif
