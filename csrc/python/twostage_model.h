/* The context model for the twostage codec's DCT coefficients: C99, integers only, no allocation.
 * docs/formats/twostage-packet.md is its specification. */
#ifndef STAPES_TWOSTAGE_MODEL_H
#define STAPES_TWOSTAGE_MODEL_H

#include "range_coder.h"

#define STAPES_TWOSTAGE_MAX_VALUE ((INT32_C(1) << 24) - 1)

/* Codes `blocks` rows of `size` values each. An encoder reads `values`, and a decoder fills them.
 * Returns 0 if a value lies beyond STAPES_TWOSTAGE_MAX_VALUE, or if the coder has `ended`. */
int stapes_twostage_code(stapes_coder *coder, int32_t *values, size_t blocks, size_t size);

#endif
