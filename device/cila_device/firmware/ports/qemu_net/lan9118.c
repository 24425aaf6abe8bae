#include "lan9118.h"

#include "port.h"

#include <lwip/etharp.h>
#include <string.h>

#define LAN(offset) REGISTER(0x40200000 + (offset))
#define RX_DATA LAN(0x00)
#define TX_DATA LAN(0x20)
#define RX_STATUS LAN(0x40)
#define IRQ_CFG LAN(0x54)
#define INT_STS LAN(0x58)
#define INT_EN LAN(0x5C)
#define TX_CFG LAN(0x70)
#define RX_FIFO_INF LAN(0x7C)
#define MAC_CSR_CMD LAN(0xA4)
#define MAC_CSR_DATA LAN(0xA8)
#define MAC_BUSY (1u << 31)
enum { MAC_CR = 1, MAC_ADDRH = 2, MAC_ADDRL = 3, MAC_RECEIVES = 4, MAC_TRANSMITS = 8 };
enum { TX_ON = 2, TX_STATUS_MAY_OVERRUN = 4, TX_WHOLE_PACKET = 0x3000 };
enum { IRQ_ON_AND_HIGH = 0x111, INT_RX_STATUS = 8, CHECKSUM_BYTES = 4 };

uint32_t lan9118_bytes;
static uint32_t packet[2048 / 4];

static void set_mac(uint32_t index, uint32_t value) {
    MAC_CSR_DATA = value;
    MAC_CSR_CMD = MAC_BUSY | index;
    while (MAC_CSR_CMD & MAC_BUSY) continue;
}

static err_t transmit(struct netif *interface, struct pbuf *chain) {
    (void)interface;
    uint32_t bytes = pbuf_copy_partial(chain, packet, sizeof packet, 0);
    lan9118_bytes += bytes + CHECKSUM_BYTES;
    TX_DATA = TX_WHOLE_PACKET | bytes;
    TX_DATA = bytes;
    for (uint32_t i = 0; 4 * i < bytes; i++) TX_DATA = packet[i];
    return ERR_OK;
}

err_t lan9118_start(struct netif *interface) {
    static const uint32_t address[] = {0x6C696302, 0x0161}; /* Locally administered, and alone on its wire. */
    memcpy(interface->hwaddr, address, interface->hwaddr_len = ETH_HWADDR_LEN);
    interface->mtu = 1500;
    interface->flags = NETIF_FLAG_BROADCAST | NETIF_FLAG_ETHARP | NETIF_FLAG_LINK_UP;
    interface->output = etharp_output;
    interface->linkoutput = transmit;
    set_mac(MAC_ADDRL, address[0]);
    set_mac(MAC_ADDRH, address[1]);
    set_mac(MAC_CR, MAC_RECEIVES | MAC_TRANSMITS);
    TX_CFG = TX_ON | TX_STATUS_MAY_OVERRUN;
    INT_EN = INT_RX_STATUS;
    IRQ_CFG = IRQ_ON_AND_HIGH;
    return ERR_OK;
}

void lan9118_poll(struct netif *interface) {
    INT_STS = INT_RX_STATUS;
    while (RX_FIFO_INF >> 16 & 0xFF) {
        uint32_t bytes = RX_STATUS >> 16 & 0x7FF;
        lan9118_bytes += bytes;
        for (uint32_t i = 0; 4 * i < bytes; i++) packet[i] = RX_DATA;
        struct pbuf *chain = pbuf_alloc(PBUF_RAW, (u16_t)(bytes - CHECKSUM_BYTES), PBUF_POOL);
        if (chain && (pbuf_take(chain, packet, chain->tot_len) || interface->input(chain, interface)))
            pbuf_free(chain);
    }
}
