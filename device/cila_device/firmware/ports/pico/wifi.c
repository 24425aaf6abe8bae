/* Joining the network, and joining it again. */
#include "port.h"

#include <pico/cyw43_arch.h>
#include <stdio.h>

#define PATIENCE_MS 30000u /* For the access point and DHCP, or for the radio to find its own way back. */

static const char *advice(int status) {
    switch (status) {
    case CYW43_LINK_NONET: return "it is not in range, or not on 2.4 GHz";
    case CYW43_LINK_BADAUTH: return "it refused the password";
    case CYW43_LINK_NOIP: return "it gave the board no address";
    default: return "it does not answer";
    }
}

/* This mends a radio that has hung, and no late event of the last try can spoil the next. */
static void restart_radio(void) {
    cyw43_arch_deinit();
    cyw43_arch_init();
}

/* One try offers either WPA2 or WPA3, so they take turns, and the one that worked goes first. */
bool wifi_poll(const char *name, const char *password) {
    static absolute_time_t give_up_at;
    static bool has_tried, has_joined, uses_wpa3;
    cyw43_arch_poll();
    int status = cyw43_tcpip_link_status(&cyw43_state, CYW43_ITF_STA);
    if (status == CYW43_LINK_UP) {
        if (!has_joined) printf("Joined Wi-Fi as %s.\n", ip4addr_ntoa(netif_ip4_addr(netif_default)));
        has_joined = true;
        give_up_at = make_timeout_time_ms(PATIENCE_MS);
        return true;
    }
    if (!time_reached(give_up_at)) return false;
    if (has_tried) {
        printf("The board is not on the network '%s': %s. Trying again.\n", name, advice(status));
        restart_radio();
        if (!has_joined && status != CYW43_LINK_NOIP) uses_wpa3 = !uses_wpa3;
    }
    cyw43_arch_enable_sta_mode();
    cyw43_arch_wifi_connect_async(name, *password ? password : NULL,
                                  uses_wpa3 ? CYW43_AUTH_WPA3_SAE_AES_PSK : CYW43_AUTH_WPA2_MIXED_PSK);
    has_tried = true;
    has_joined = false;
    give_up_at = make_timeout_time_ms(PATIENCE_MS);
    return false;
}
