/* lwIP for one MQTT connection over TLS, with no operating system. */
#ifndef LWIPOPTS_H
#define LWIPOPTS_H

#include "cila_member_format.h"

#define NO_SYS 1
#define SYS_LIGHTWEIGHT_PROT 0
#define LWIP_NETCONN 0
#define LWIP_SOCKET 0
#define LWIP_STATS 0

/* The heap also serves Mbed TLS. */
#define MEM_ALIGNMENT 4
#define MEM_SIZE (36 * 1024)
#define PBUF_POOL_SIZE 10
#define MEMP_NUM_SYS_TIMEOUT (LWIP_NUM_SYS_TIMEOUT_INTERNAL + 1) /* And the MQTT client's. */

#define LWIP_DHCP 1
#define LWIP_DHCP_DOES_ACD_CHECK 0
#define LWIP_DNS 1
#define LWIP_DNS_SUPPORT_MDNS_QUERIES 1 /* For a gateway's name in .local. */
#define LWIP_NETIF_HOSTNAME 1
#define LWIP_NETIF_LINK_CALLBACK 1
#define LWIP_NETIF_STATUS_CALLBACK 1
#define LWIP_NETIF_TX_SINGLE_PBUF 1

/* The window must hold a whole TLS record, since none of it is acknowledged until it is decrypted.
 * A write must fit in one, or lwIP's TLS layer asserts. */
#define TCP_MSS 1460
#define TCP_WND (6 * TCP_MSS)
#define TCP_SND_BUF (2 * TCP_MSS)
#define TCP_SND_QUEUELEN 16

#define LWIP_ALTCP 1
#define LWIP_ALTCP_TLS 1
#define LWIP_ALTCP_TLS_MBEDTLS 1
#define ALTCP_MBEDTLS_AUTHMODE MBEDTLS_SSL_VERIFY_REQUIRED /* By default lwIP accepts any certificate. */

#define MQTT_OUTPUT_RINGBUF_SIZE (CILA_UP_FRAME_BYTES + 256)
#define MQTT_VAR_HEADER_BUFFER_LEN 256
#define MQTT_REQ_MAX_IN_FLIGHT 16

#endif
