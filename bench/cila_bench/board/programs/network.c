/* Runs a bare int8 network for each frame that it receives, and replies with the cycles and the output. */
#include "network.h"

#include "cila_frame.h"

int main(void) {
    static cila_receiver_t receiver;
    for (;;) {
        uint8_t byte;
        while (!cortex_receive(&byte)) cortex_sleep();
        if (!cila_frame_receive(&receiver, byte)) continue;
        cila_header_t header = {CILA_KIND_REPLY, CILA_OK, receiver.frame.header.sequence};
        cila_sender_t reply = cila_frame_begin(port_send, header);
        outcome_t outcome = run_network();
        cila_frame_add(&reply, &outcome.cycles, sizeof outcome.cycles);
        cila_frame_add(&reply, outcome.output, outcome.output_bytes);
        cila_frame_end(&reply);
    }
}
