/* What the ports and the Arduino example put in their cila_config_t. `cila flash` sets these. */
#ifndef CILA_SETTLE_S
#define CILA_SETTLE_S 0.0f
#endif

#ifndef CILA_SENSITIVITY
#define CILA_SENSITIVITY 1.0f
#endif
