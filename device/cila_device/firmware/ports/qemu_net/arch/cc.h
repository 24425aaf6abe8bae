/* What lwIP needs of a port. A failed assertion is a fault, which resets the board. */
#include <stdint.h>

uint32_t port_random_word(void);

#define LWIP_RAND() port_random_word()
#define LWIP_PLATFORM_ASSERT(message) __builtin_trap()
#define LWIP_PLATFORM_DIAG(message)
