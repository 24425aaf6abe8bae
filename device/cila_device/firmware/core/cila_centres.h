/* What has been seen, as a few centres with a radius each, as in cila/centres.py.
 *
 * Here a mean is kept as a point: statistics in units of their deviations, then zeros up to a multiple of
 * CILA_TILE. That spares a multiplication for each statistic of each centre.
 */
#ifndef CILA_CENTRES_H
#define CILA_CENTRES_H

#include "cila_model.h"

/* Its mean follows it. */
typedef struct {
    float count;
    float scatter; /* The summed distances of its windows. */
} cila_centre_t;

/* Centres that lie one after another. */
typedef struct {
    uint8_t *first;
    uint32_t statistics, count, capacity;
} cila_centres_t;

static inline uint32_t cila_point_bytes(uint32_t statistics) {
    return 4 * cila_round_up(statistics, CILA_TILE);
}

static inline uint32_t cila_centre_bytes(uint32_t statistics) {
    return sizeof(cila_centre_t) + cila_point_bytes(statistics);
}

/* `weights` are the inverses of the deviations. False if the point lies too far out to measure in floats. */
bool cila_make_point(const float *statistics, const float *weights, uint32_t count, float *point);

/* The least ratio of the point's distance from a centre to that centre's radius. */
float cila_centres_score(const cila_centres_t *centres, const float *point);

/* Takes in one window. It `continues` the one before if it follows on from it in time. */
void cila_centres_learn(cila_centres_t *centres, const float *point, bool continues);

/* Takes in a whole centre. If there is no room, the two most alike centres merge first. */
void cila_centres_add(cila_centres_t *centres, cila_centre_t centre, const float *mean);

#endif
