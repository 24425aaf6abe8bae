/* How far a window lies outside the centres of the fleet's classes, as in cila_export/novelty.py. */
#include "cila_fast.h"

#include "cila_model.h"

#include <math.h>

enum { ROWS_BETWEEN_CHECKS = 24 };

/* The least ratio to a threshold among a region's centres. It stops early once that has reached `limit`. */
static float score(const cila_region_t *region, const float *statistics, uint32_t count, float limit) {
    const cila_region_row_t *rows = (const cila_region_row_t *)(region + 1);
    float squares[CILA_TILE] = {0}, least = 0;
    for (uint32_t at = 0; at < count && least < limit;) {
        uint32_t end = at + ROWS_BETWEEN_CHECKS < count ? at + ROWS_BETWEEN_CHECKS : count;
        for (; at < end; at++) {
            float level = (statistics[at] - rows[at].origin) * rows[at].weight;
            for (uint32_t i = 0; i < CILA_TILE; i++)
                squares[i] += (level - rows[at].levels[i]) * (level - rows[at].levels[i]);
        }
        least = INFINITY;
        for (uint32_t i = 0; i < CILA_TILE; i++)
            least = cila_least(least, squares[i] / region->thresholds[i]);
    }
    return least;
}

float cila_regions_score(const cila_model_t *model, const float *statistics, uint32_t nearest, float floor,
                         float ceiling) {
    /* Regions are in the order of their classes. The sooner a near one comes, the sooner the others stop. */
    uint32_t count = model->novelty->regions, first = nearest * count / model->image->classes;
    float least = ceiling;
    for (uint32_t i = first; i < first + count && least >= cila_least(floor, ceiling); i++) {
        const uint8_t *region = (const uint8_t *)model->regions + i % count * cila_region_bytes(model);
        least = cila_least(least, score((const cila_region_t *)region, statistics, model->statistics, least));
    }
    return least < ceiling ? least : INFINITY;
}
