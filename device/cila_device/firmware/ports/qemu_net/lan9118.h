/* The LAN9118 Ethernet controller as QEMU has it, polled. A real one also needs its PHY set up. */
#ifndef LAN9118_H
#define LAN9118_H

#include <lwip/netif.h>

enum { LAN9118_IRQ = 13 }; /* Raised from a packet's arrival until the next poll. */

extern uint32_t lan9118_bytes; /* Of all packets, in and out. */

err_t lan9118_start(struct netif *interface);
void lan9118_poll(struct netif *interface);

#endif
