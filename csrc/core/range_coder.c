#include "range_coder.h"

#define LEAST_RANGE (UINT32_C(1) << 24)
#define MOST_SEEN 126
#define LEAST_CHANCE 32u

static void put_byte(stapes_coder *coder) {
    if (coder->position < coder->size)
        coder->output[coder->position] = (uint8_t)(coder->low >> 24);
    else
        coder->ended = 1;
    coder->position++;
    coder->low <<= 8;
}

/* Moves the interval's start up, carrying into the bytes already written. */
static void raise_low(stapes_coder *coder, uint32_t amount) {
    coder->low += amount;
    if (coder->low < amount && !coder->ended) {
        size_t at = coder->position;
        while (at > 0 && ++coder->output[--at] == 0) {}
    }
}

/* A byte past the end could be anything: 0x00 for the least offset, 0xFF for the greatest. */
static void get_byte(stapes_coder *coder) {
    int present = coder->position < coder->size;
    coder->low = coder->low << 8 | (present ? coder->input[coder->position] : 0x00u);
    coder->high = coder->high << 8 | (present ? coder->input[coder->position] : 0xFFu);
    coder->position++;
}

void stapes_start_encoder(stapes_coder *coder, uint8_t *output, size_t capacity) {
    stapes_coder fresh = {output, NULL, capacity, 0, UINT32_MAX, 0, 0, 0};
    *coder = fresh;
}

void stapes_start_decoder(stapes_coder *coder, const uint8_t *input, size_t length) {
    stapes_coder fresh = {NULL, input, length, 0, UINT32_MAX, 0, 0, 0};
    *coder = fresh;
    for (int i = 0; i < 4; i++) get_byte(coder);
    /* No encoder starts with four 0xFF; clamping keeps both offsets inside the range for any bytes. */
    if (coder->low == UINT32_MAX) coder->low--;
    if (coder->high == UINT32_MAX) coder->high--;
}

int stapes_code(stapes_coder *coder, int bit, uint32_t zero) {
    uint32_t split = (coder->range >> STAPES_PROBABILITY_BITS) * zero;
    if (coder->output) {
        bit = bit != 0;
        if (bit) raise_low(coder, split);
    } else {
        bit = coder->low >= split;
        if (bit != (coder->high >= split)) coder->ended = 1;
        if (coder->ended) return 0;
        if (bit) {
            coder->low -= split;
            coder->high -= split;
        }
    }
    coder->range = bit ? coder->range - split : split;
    for (; coder->range < LEAST_RANGE; coder->range <<= 8) {
        if (coder->output)
            put_byte(coder);
        else
            get_byte(coder);
    }
    return bit;
}

int stapes_code_adaptive(stapes_coder *coder, int bit, stapes_context *context) {
    uint32_t zero = context->zero, weight = context->seen + 2u;
    bit = stapes_code(coder, bit, zero);
    zero = bit ? zero - zero / weight : zero + (STAPES_CERTAIN - zero) / weight;
    if (zero < LEAST_CHANCE) zero = LEAST_CHANCE;
    if (zero > STAPES_CERTAIN - LEAST_CHANCE) zero = STAPES_CERTAIN - LEAST_CHANCE;
    context->zero = (uint16_t)zero;
    if (context->seen < MOST_SEEN) context->seen++;
    return bit;
}

uint32_t stapes_code_bits(stapes_coder *coder, uint32_t value, int count) {
    uint32_t coded = 0;
    while (count-- > 0) coded = coded << 1 | (uint32_t)stapes_code(coder, value >> count & 1, STAPES_EVEN);
    return coded;
}

size_t stapes_finish(stapes_coder *coder) {
    /* One byte will do if all its continuations lie in the interval. Two always do, as range >= 2^24. */
    uint32_t unit = UINT32_C(1) << 24;
    int bytes = 1;
    if (((0u - coder->low) & (unit - 1)) + unit > coder->range) {
        unit >>= 8;
        bytes = 2;
    }
    raise_low(coder, (0u - coder->low) & (unit - 1));
    while (bytes-- > 0) put_byte(coder);
    return coder->position;
}
