#include "cila_monitor.h"

#include "cila_vector.h"

#include <math.h>

float cila_monitor_see(cila_monitor_t *monitor, float anomaly, bool smooth) {
    float score = anomaly;
    if (smooth) {
        if (monitor->windows < UINT8_MAX) monitor->windows++;
        float share = cila_most(CILA_SMOOTHING, 1.0f / monitor->windows);
        monitor->log_mean += share * (cila_log(cila_most(CILA_LEAST_ANOMALY, anomaly)) - monitor->log_mean);
        score = cila_exp(monitor->log_mean);
    } else {
        monitor->windows = 0;
    }
    /* One violent window keeps the mean high for a while, so the window itself must be anomalous too. */
    if (cila_least(score, anomaly) >= 1)
        monitor->lead += monitor->lead < CILA_MAX_LEAD;
    else
        monitor->lead -= monitor->lead > 0;
    monitor->is_alerting = monitor->lead >= (monitor->is_alerting ? 1 : CILA_ALERT_WINDOWS);
    return score;
}
