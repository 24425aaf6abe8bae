/* The power spectrum of a real signal, by a complex FFT of half its length. */
#include "cila_fast.h"

#include "cila_frontend.h"

typedef cila_complex_t complex_t;

static inline complex_t plus(complex_t a, complex_t b) {
    return (complex_t){a.real + b.real, a.imaginary + b.imaginary};
}
static inline complex_t minus(complex_t a, complex_t b) {
    return (complex_t){a.real - b.real, a.imaginary - b.imaginary};
}
static inline complex_t times_i(complex_t a) { return (complex_t){-a.imaginary, a.real}; }

static inline complex_t times(complex_t a, complex_t b) {
    return (complex_t){a.real * b.real - a.imaginary * b.imaginary,
                       a.real * b.imaginary + a.imaginary * b.real};
}

/* Stockham's radix-4 FFT, which moves between two buffers and so needs no reordering. Returns the one that
 * holds the result. `twiddles` is for twice `size`. */
static complex_t *transform(complex_t *from, complex_t *to, uint32_t size, const complex_t *twiddles) {
    uint32_t quarter = size / 4, span = 1;
    for (; 4 * span <= size; span *= 4) {
        for (uint32_t start = 0; start < quarter; start += span) {
            complex_t w1 = twiddles[2 * start], w2 = twiddles[4 * start], w3 = twiddles[6 * start];
            complex_t *out = to + 4 * start;
            for (const complex_t *in = from + start, *end = in + span; in != end; in++, out++) {
                complex_t a = in[0], b = in[quarter], c = in[2 * quarter], d = in[3 * quarter];
                complex_t even = plus(a, c), odd = plus(b, d), apart = minus(a, c),
                          turned = times_i(minus(b, d));
                out[0] = plus(even, odd);
                out[span] = times(w1, minus(apart, turned));
                out[2 * span] = times(w2, minus(even, odd));
                out[3 * span] = times(w3, plus(apart, turned));
            }
        }
        complex_t *free = from;
        from = to;
        to = free;
    }
    for (uint32_t i = 0; i < size - span; i++) { /* A factor of two may be left. */
        complex_t a = from[i], b = from[i + span];
        from[i] = plus(a, b);
        from[i + span] = minus(a, b);
    }
    return from;
}

static inline float power_of(complex_t a) { return a.real * a.real + a.imaginary * a.imaginary; }

const float *cila_bin_powers(const cila_model_t *model, float *values, float *spare) {
    uint32_t size = model->image->fft_size / 2u;
    const complex_t *twiddles = model->twiddles;
    const complex_t *packed = transform((complex_t *)values, (complex_t *)spare, size, twiddles);
    float *powers = packed == (complex_t *)values ? spare : values;
    /* Even samples went in as real parts and odd ones as imaginary; symmetry parts their spectra. */
    for (uint32_t bin = 0; bin <= size / 2; bin++) {
        complex_t a = packed[bin], b = packed[-bin & (size - 1)];
        b.imaginary = -b.imaginary;
        complex_t even = plus(a, b), odd = times(twiddles[bin], times_i(minus(a, b)));
        powers[bin] = power_of(minus(even, odd));
        powers[size - bin] = power_of(plus(even, odd));
    }
    return powers;
}
