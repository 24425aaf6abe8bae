#include "cila_centres.h"

#include <math.h>
#include <string.h>

#define MAX_SQUARED_LENGTH 1e30f /* Sums of many distances between such points are still finite. */

static const cila_centre_t one_window = {.count = 1};

static cila_centre_t *centre_at(const cila_centres_t *centres, uint32_t index) {
    return (cila_centre_t *)(centres->first + index * cila_centre_bytes(centres->statistics));
}

static float *mean_of(cila_centre_t *centre) { return (float *)(centre + 1); }

static float distance(const cila_centres_t *centres, const float *a, const float *b) {
    return cila_distance(a, b, cila_point_bytes(centres->statistics) / 4) / centres->statistics;
}

bool cila_make_point(const float *statistics, const float *weights, uint32_t count, float *point) {
    float squared = 0;
    for (uint32_t i = 0; i < count; i++) {
        point[i] = statistics[i] * weights[i];
        squared += point[i] * point[i];
    }
    for (uint32_t i = count; i % CILA_TILE; i++) point[i] = 0;
    return squared < MAX_SQUARED_LENGTH;
}

/* From a window to its centre, over all centres and `prior_count` more windows at distance `prior`. */
static float usual_distance(const cila_centres_t *centres, float prior, float prior_count) {
    float scatter = prior * prior_count, degrees_of_freedom = prior_count;
    for (uint32_t i = 0; i < centres->count; i++) {
        scatter += centre_at(centres, i)->scatter;
        degrees_of_freedom += centre_at(centres, i)->count - 1;
    }
    return scatter / degrees_of_freedom;
}

/* `distance`, except that it stops early once it has reached `limit`. */
static float distance_up_to(const cila_centres_t *centres, const float *a, const float *b, float limit) {
    uint32_t length = cila_point_bytes(centres->statistics) / 4;
    uint32_t half = length / (2 * CILA_TILE) * CILA_TILE;
    float sum = cila_distance(a, b, half);
    if (sum < limit * centres->statistics) sum += cila_distance(a + half, b + half, length - half);
    return sum / centres->statistics;
}

float cila_centres_score(const cila_centres_t *centres, const float *point) {
    float usual = usual_distance(centres, CILA_PRIOR_DISTANCE, 1), least = INFINITY;
    float cautious = usual_distance(centres, 1, CILA_CAUTION_WINDOWS);
    if (centres->capacity > 1 && cautious > usual) usual = cautious;
    for (uint32_t i = 0; i < centres->count; i++) {
        cila_centre_t *centre = centre_at(centres, i);
        float own = (centre->scatter + CILA_PRIOR_WINDOWS * usual) / (centre->count + CILA_PRIOR_WINDOWS - 1);
        float radius = sqrtf(own) * sqrtf(usual);
        least = cila_least(least, distance_up_to(centres, point, mean_of(centre), least * radius) / radius);
    }
    return least;
}

static void merge(const cila_centres_t *centres, cila_centre_t *kept, cila_centre_t gone, const float *mean) {
    float share = gone.count / (kept->count + gone.count);
    kept->scatter += gone.scatter + distance(centres, mean, mean_of(kept)) * kept->count * share;
    kept->count += gone.count;
    cila_move(mean_of(kept), mean, share, cila_point_bytes(centres->statistics) / 4);
}

static float merge_cost(const cila_centres_t *centres, cila_centre_t *a, cila_centre_t *b) {
    float sum = 1 / cila_least(a->count, CILA_MERGE_COUNT) + 1 / cila_least(b->count, CILA_MERGE_COUNT);
    return distance(centres, mean_of(a), mean_of(b)) / sum;
}

static void merge_cheapest_pair(cila_centres_t *centres) {
    uint32_t kept = 0, gone = 1;
    float least = INFINITY;
    for (uint32_t a = 0; a < centres->count; a++)
        for (uint32_t b = a + 1; b < centres->count; b++) {
            float cost = merge_cost(centres, centre_at(centres, a), centre_at(centres, b));
            if (cost < least) least = cost, kept = a, gone = b;
        }
    cila_centre_t *gap = centre_at(centres, gone);
    merge(centres, centre_at(centres, kept), *gap, mean_of(gap));
    centres->count--;
    memmove(gap, centre_at(centres, gone + 1),
            (centres->count - gone) * cila_centre_bytes(centres->statistics));
}

void cila_centres_add(cila_centres_t *centres, cila_centre_t centre, const float *mean) {
    if (centres->count == 1 && centres->capacity == 1) {
        merge(centres, centre_at(centres, 0), centre, mean);
        return;
    }
    if (centres->count == centres->capacity) merge_cheapest_pair(centres);
    cila_centre_t *added = centre_at(centres, centres->count++);
    *added = centre;
    memcpy(mean_of(added), mean, cila_point_bytes(centres->statistics));
}

/* Only windows that join measure the usual distance, so a guess that lets none join would stay. */
static bool prior_is_too_small(const cila_centres_t *centres) {
    for (uint32_t i = 0; i < centres->count; i++)
        if (centre_at(centres, i)->count > 1) return false;
    return centres->count >= CILA_LONE_WINDOWS;
}

void cila_centres_learn(cila_centres_t *centres, const float *point, bool continues) {
    cila_centre_t *last = continues && centres->count ? centre_at(centres, centres->count - 1) : NULL;
    bool joins = last && last->count < CILA_RUN_WINDOWS;
    if (joins && !prior_is_too_small(centres))
        joins = distance(centres, point, mean_of(last)) < CILA_RUN_RATIO * usual_distance(centres, CILA_PRIOR_DISTANCE, 1);
    if (joins)
        merge(centres, last, one_window, point);
    else
        cila_centres_add(centres, one_window, point);
}
