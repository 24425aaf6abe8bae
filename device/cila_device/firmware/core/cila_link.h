/* The board's end of the serial link. The host asks, and asks again until it has the reply. */
#ifndef CILA_LINK_H
#define CILA_LINK_H

#include "cila.h"

#ifdef __cplusplus
extern "C" {
#endif

#include "cila_frame.h"

/* Set the first three, and leave the rest zero. */
typedef struct {
    cila_t *cila;
    void (*send)(uint8_t byte);
    void (*predicted)(const cila_prediction_t *prediction); /* Optional. Hears the host's windows too. */

    cila_receiver_t receiver;
    uint32_t last_request; /* Its CRC. A repeat gets the same answer, and is not carried out again. */
    cila_status_t last_status;
    cila_prediction_t prediction;
    uint32_t push_cycles; /* Of the samples that the host has sent since it last used a window. */
    uint32_t cycles;      /* Of the last window that was classified or added to the normal. */
    uint32_t taken;       /* Samples of the host's, since it started a window. */
    uint32_t lent;    /* While the host uses the window buffer, the sensor skips this many more samples. */
    uint16_t samples; /* Sent to the host, which can then tell when one is lost. */
    bool listening;
} cila_link_t;

void cila_link_receive(cila_link_t *link, uint8_t byte);

/* Use this in place of cila_push and cila_classify. It also shows samples and events to a host
 * that listens. */
void cila_link_feed(cila_link_t *link, const float *sample);

#ifdef __cplusplus
}
#endif
#endif
