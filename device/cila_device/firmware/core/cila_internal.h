/* What the files behind cila.h share with each other and with the link. */
#ifndef CILA_INTERNAL_H
#define CILA_INTERNAL_H

#include "cila.h"

/* Fills `embedding` and `scratch` from the latest window. */
cila_status_t cila_embed_window(cila_t *cila);

/* Prototypes are never stored. This learns them again from the stored lessons, oldest first. */
cila_status_t cila_relearn(cila_t *cila);

/* Learns the window that was just embedded, if the normal is settling. */
void cila_settle_step(cila_t *cila);

/* The bytes at the end of both slots that hold neither the confirmed image nor an update. */
uint32_t cila_slots_free_bytes(const cila_t *cila);

/* The largest image that an update may bring. */
uint32_t cila_update_room(const cila_t *cila);

static inline void cila_empty_window(cila_t *cila) { cila->next = cila->filled = cila->due = 0; }

#endif
