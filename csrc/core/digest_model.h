/* The context model of a digest: C99, integers only, no allocation. docs/formats/digest.md specifies it. */
#ifndef STAPES_DIGEST_MODEL_H
#define STAPES_DIGEST_MODEL_H

#include "range_coder.h"

#define STAPES_DIGEST_VERSION 2
#define STAPES_DIGEST_BANDS 96
#define STAPES_DIGEST_GROUPS 24
#define STAPES_DIGEST_TONES 32
#define STAPES_DIGEST_IMPACTS 8
#define STAPES_DIGEST_UNKNOWN 63    /* as `rest`: nothing is known of the lines that are left out */
#define STAPES_DIGEST_TEN_SECONDS 136
#define STAPES_DIGEST_FULL_BAND 80
#define STAPES_DIGEST_MIN_STREAM 10   /* a shorter stream is filled up with zeros */
#define STAPES_DIGEST_MAX_STREAM 1024 /* no digest's whole stream is longer */

typedef struct {
    int32_t count;
    int32_t rest;                            /* the bound on lines left out: 0 to 63, at most the last prominence */
    int32_t prominence[STAPES_DIGEST_TONES]; /* dB, 0 to 62, never rising */
    int32_t position[STAPES_DIGEST_TONES];   /* 0 to 1023 */
    int32_t harmonics[STAPES_DIGEST_IMPACTS]; /* of impact rates: 0 for none, to the 2nd, to the 4th, 3 for more */
} stapes_lines;

/* Only int32_t members, so that a binding can treat it as an array. */
typedef struct {
    int32_t level;     /* 0 to 511 */
    int32_t duration;  /* 0 to 255 */
    int32_t bandwidth; /* in 100 Hz, 10 to 80 */
    int32_t plane;     /* set by the decoder: the bit plane in which the bytes ran out, or 0 */
    int32_t steps;     /* set by the decoder: that plane's steps before the end, counting two for each index */
    int32_t whole;     /* set by the decoder: whether the bytes held the whole stream */
    /* DCT coefficients in 1/32 dB, below 65536 in size. The lowest bit is not sent. */
    int32_t steady[STAPES_DIGEST_BANDS];
    int32_t transient[STAPES_DIGEST_GROUPS];
    stapes_lines tones, impacts;
} stapes_digest;

/* How many groups of four bands a bandwidth fills. */
int stapes_digest_groups(int bandwidth);

/* Writes the digest's stream in the newest format, cut to `size` bytes, and returns how many it wrote.
 * Values outside their ranges give another digest, and nothing worse. */
size_t stapes_digest_encode(const stapes_digest *digest, uint8_t *body, size_t size);

/* Reads all that the bytes of a format version decide. Returns 0 if they hold no valid level, duration and bandwidth. */
int stapes_digest_decode(stapes_digest *digest, int version, const uint8_t *body, size_t size);

#endif
