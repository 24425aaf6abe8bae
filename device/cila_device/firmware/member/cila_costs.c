/* What inference, lessons and releases cost. Time is by the board's clock, and energy is estimated from it.
 */
#include "cila_member_internal.h"

#include <string.h>

typedef struct {
    uint64_t id, release;
    const char *operation;
    double ended_s, seconds;
    uint32_t bytes, windows;
} row_t;

static struct {
    row_t rows[8]; /* One with no id is free. */
    uint32_t added;
    uint64_t inferences;
    double inference_s;
} costs;

void cila_costs_begin(void) { memset(&costs, 0, sizeof costs); }

void cila_count_inference(double seconds) {
    costs.inferences++;
    costs.inference_s += seconds;
}

void cila_forget_totals(void) { costs.inference_s = (double)(costs.inferences = 0); }

void cila_add_cost(const char *operation, uint64_t release, double seconds, uint32_t bytes,
                   uint32_t windows) {
    costs.rows[costs.added++ % CILA_COUNT(costs.rows)] =
        (row_t){cila_new_id(), release, operation, cila_clock_s(), seconds, bytes, windows};
}

void cila_costs_acknowledge(uint64_t id) {
    for (uint32_t i = 0; i < CILA_COUNT(costs.rows); i++)
        if (costs.rows[i].id == id) costs.rows[i].id = 0;
}

static void open_cost(cila_writer_t *writer, const char *operation, double seconds, uint64_t bytes) {
    cila_open_map(writer, NULL);
    cila_put_text(writer, "operation", operation);
    cila_put_number(writer, "seconds", seconds);
    cila_put_natural(writer, "bytes", bytes);
    cila_put_number(writer, "energy_mj", 1e3 * cila_member.settings->power_w * seconds);
    cila_put_text(writer, "basis", "estimated");
}

void cila_put_costs(cila_writer_t *writer) {
    cila_open_array(writer, "spent");
    if (costs.inferences) {
        const cila_image_t *image = cila_running_image();
        open_cost(writer, "inference", costs.inference_s,
                  costs.inferences * 4 * image->channels * image->window);
        cila_put_natural(writer, "count", costs.inferences);
        cila_close(writer);
    }
    cila_close(writer);
    cila_open_array(writer, "costs");
    for (uint32_t i = 0; i < CILA_COUNT(costs.rows); i++) {
        const row_t *row = &costs.rows[(costs.added + i) % CILA_COUNT(costs.rows)];
        if (!row->id) continue;
        open_cost(writer, row->operation, row->seconds, row->bytes);
        cila_put_natural(writer, "id", row->id);
        cila_put_natural(writer, "release", row->release);
        cila_put_number(writer, "age_s", cila_clock_s() - row->ended_s);
        cila_put_natural(writer, "windows", row->windows);
        cila_close(writer);
    }
    cila_close(writer);
}
