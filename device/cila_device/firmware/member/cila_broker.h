/* cila/link.py for a board: a lossy pipe through the broker, which keeps reconnecting and never blocks. */
#ifndef CILA_BROKER_H
#define CILA_BROKER_H

#include "cila_msgpack.h"

void cila_broker_begin(void);

/* Moves packets, and connects again if need be. Gives a number for the connection, or 0 if there is none. */
uint32_t cila_broker_poll(void);

/* Whether all that was published has left, so that another frame of any size has room. */
bool cila_broker_is_idle(void);
void cila_broker_publish(cila_bytes_t frame);

/* The oldest frame that has come, which is valid until the next call here. It is empty if there is none. */
cila_bytes_t cila_broker_receive(void);

#endif
