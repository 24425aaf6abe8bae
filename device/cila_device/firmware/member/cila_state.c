#include "cila_member_internal.h"

#include <string.h>

_Static_assert(sizeof(cila_state_t) == 3424, "boards have stored this layout, in one block");

static cila_records_t records;

void cila_state_load(const uint8_t *flash, uint32_t blocks) {
    cila_state_t *state = &cila_member.state;
    cila_records_open(&records, cila_member.port->flash, flash, blocks, (uint32_t)cila_new_id());
    for (const cila_state_t *stored = NULL; (stored = cila_records_after(&records, stored));)
        if (cila_record_bytes(stored) == sizeof *stored && stored->sequence > state->sequence)
            *state = *stored;
}

bool cila_state_save(void) {
    cila_state_t *state = &cila_member.state;
    /* The one before stays, in case this is damaged. */
    for (const cila_state_t *stored = NULL; (stored = cila_records_after(&records, stored));)
        if (stored->sequence != state->sequence) cila_records_remove(&records, stored);
    state->sequence++;
    state->saved_at_s = cila_now_s();
    if (cila_records_add(&records, state, sizeof *state)) return true;
    state->sequence--;
    cila_complain("%s", cila_explain(CILA_FLASH_FAILED));
    return false;
}

const cila_applied_t *cila_find_applied(uint64_t command) {
    const cila_applied_t *applied = cila_member.state.applied;
    for (uint32_t i = 0; i < CILA_COUNT(cila_member.state.applied) && applied[i].command; i++)
        if (applied[i].command == command) return &applied[i];
    return NULL;
}

bool cila_note_applied(cila_applied_t applied) {
    cila_applied_t *all = cila_member.state.applied;
    const cila_applied_t *earlier = cila_find_applied(applied.command);
    size_t newer = earlier ? (size_t)(earlier - all) : CILA_COUNT(cila_member.state.applied) - 1;
    memmove(all + 1, all, newer * sizeof *all);
    all[0] = applied;
    return cila_state_save();
}
