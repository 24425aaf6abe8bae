/* The few files that do nearly all the arithmetic include this first. GCC then builds them for speed, even
 * where it builds the rest for size, as it does for Arduino and PlatformIO. -O3 is larger and no faster. */
#if defined(__GNUC__) && !defined(__clang__) && defined(__OPTIMIZE__)
#pragma GCC optimize("O2", "peel-loops")
#endif
