/* What the files behind cila.h share with each other and with the link. */
#ifndef CILA_INTERNAL_H
#define CILA_INTERNAL_H

#include "cila.h"

/* NULL if there is none. */
static inline const cila_flash_t *cila_flash_of(const cila_t *cila) {
    return CILA_HAS(CILA_FLASH) ? cila->config.flash : NULL;
}

/* Fills `embedding` and `scratch` from the window that ended so many frames ago. */
cila_status_t cila_embed_window(cila_t *cila, uint32_t frames_ago);

/* Frames from one window to the next. */
uint32_t cila_hop(const cila_t *cila);

/* Drops the samples so far, but leaves the alert and any steady state as they are. */
void cila_empty_window(cila_t *cila);

/* Teaches the take that has just been spotted, for cila_teach_takes. */
cila_status_t cila_teach_spotted_take(cila_t *cila);

/* Prototypes are never stored. This learns them again from the stored lessons, oldest first. */
cila_status_t cila_relearn(cila_t *cila);

/* Learns the window that was just embedded, if the normal is settling. */
cila_status_t cila_settle_step(cila_t *cila);

/* Stores the normal if there is room in flash for it. If the flash fails, the normal works until a reset. */
cila_status_t cila_keep_normal(cila_t *cila);

/* The bytes at the end of both slots that hold neither the confirmed image nor an update. */
uint32_t cila_slots_free_bytes(const cila_t *cila);

/* The largest image that an update may bring. */
uint32_t cila_update_room(const cila_t *cila);

#endif
