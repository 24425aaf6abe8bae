/* From one window's anomaly after another to a steady score and to alerts, as in cila/monitor.py. */
#ifndef CILA_MONITOR_H
#define CILA_MONITOR_H

#include "cila_format.h"

#include <stdbool.h>

/* It starts as zeros. */
typedef struct {
    float log_mean;
    uint8_t windows; /* Behind `log_mean`. Set it to 0 after a gap. */
    uint8_t lead;    /* Of anomalous windows over normal ones. */
    bool is_alerting;
} cila_monitor_t;

/* The score to report for this window. With `smooth`, that is a running geometric mean. */
float cila_monitor_see(cila_monitor_t *monitor, float anomaly, bool smooth);

#endif
