/* A binary range coder: C99, integers only, no allocation. docs/formats/range-coder.md is its specification.
 *
 * One function, stapes_code(), both writes and reads a bit, so a context model is written once and
 * its encoder and decoder cannot disagree:
 *
 *     stapes_coder coder;
 *     stapes_start_encoder(&coder, buffer, sizeof buffer);
 *     stapes_code(&coder, 1, STAPES_EVEN);            // writes a 1, returns 1
 *     size_t length = stapes_finish(&coder);
 *
 *     stapes_start_decoder(&coder, buffer, length);
 *     int bit = stapes_code(&coder, 0, STAPES_EVEN);  // ignores the 0, returns 1
 *
 * A stream may be cut at any byte. The decoder returns exactly the bits that the remaining bytes
 * decide; at the first that they do not, it sets `ended` and returns zeros from then on.
 */
#ifndef STAPES_RANGE_CODER_H
#define STAPES_RANGE_CODER_H

#include <stddef.h>
#include <stdint.h>

/* A probability is the chance of a 0, in 1/32768, from 1 to 32767. */
#define STAPES_PROBABILITY_BITS 15
#define STAPES_CERTAIN (1u << STAPES_PROBABILITY_BITS)
#define STAPES_EVEN (STAPES_CERTAIN / 2)

typedef struct {
    uint8_t *output;      /* NULL in a decoder */
    const uint8_t *input; /* NULL in an encoder */
    size_t size;          /* the buffer's length */
    size_t position;      /* bytes written or read, counting those past `size` */
    uint32_t range;
    uint32_t low;         /* encoder: the interval's start. Decoder: the least offset the bytes allow */
    uint32_t high;        /* decoder: the greatest offset the bytes allow */
    int ended;            /* encoder: the buffer overflowed. Decoder: a bit was undecided */
} stapes_coder;

/* A probability that adapts: quickly while `seen` is small, then at a steady rate. */
typedef struct {
    uint16_t zero; /* the chance of a 0 */
    uint16_t seen; /* how many bits `zero` is worth */
} stapes_context;

void stapes_start_encoder(stapes_coder *coder, uint8_t *output, size_t capacity);
void stapes_start_decoder(stapes_coder *coder, const uint8_t *input, size_t length);

/* Codes one bit whose chance of being 0 is `zero`. */
int stapes_code(stapes_coder *coder, int bit, uint32_t zero);

/* Codes one bit with the context's probability, then adapts the context. */
int stapes_code_adaptive(stapes_coder *coder, int bit, stapes_context *context);

/* Codes the low `count` (at most 32) bits of `value` at even odds, the highest first. */
uint32_t stapes_code_bits(stapes_coder *coder, uint32_t value, int count);

/* Writes the fewest bytes that decide every coded bit, and returns the stream's length.
 * A length above the capacity means that the stream did not fit, and the buffer is not usable. */
size_t stapes_finish(stapes_coder *coder);

#endif
