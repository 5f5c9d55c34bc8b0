/* The bit stream of the mel codec: C99, integers only, no allocation. docs/formats/mel.md is its specification.
 *
 * As in range_coder.h, each function both writes and reads. A stream is a header, then blocks until
 * `model.frame` reaches `model.frames`, then the clip's level. Nothing in a block depends on later
 * sound, so an encoder need hold only one block at a time.
 */
#ifndef STAPES_MEL_MODEL_H
#define STAPES_MEL_MODEL_H

#include "range_coder.h"

#define STAPES_MEL_BANDS 64
#define STAPES_MEL_SMALLEST 2 /* a block has 1 << size frames */
#define STAPES_MEL_LARGEST 6
#define STAPES_MEL_SPAN (1 << STAPES_MEL_LARGEST)
#define STAPES_MEL_LEVELS 512
#define STAPES_MEL_SHORTEST 100
#define STAPES_MEL_LONGEST 600000
#define STAPES_MEL_FULL_BANDWIDTH 11025
#define STAPES_MEL_MOST_VALUE (INT32_C(1) << 22)

#define STAPES_MEL_REFERENCES 8
#define STAPES_MEL_KINDS 5
#define STAPES_MEL_LEADS 4
#define STAPES_MEL_CLUES 6
#define STAPES_MEL_CLASSES 16

typedef struct {
    int32_t milliseconds;
    int32_t bandwidth; /* Hz */
    int32_t bands;     /* how many of the lowest bands are coded */
    int32_t bitrate;   /* the ceiling that the encoder kept. Decoding does not depend on it */
} stapes_mel_header;

typedef struct {
    uint8_t size;   /* from STAPES_MEL_SMALLEST to stapes_mel_largest() */
    uint8_t silent; /* the block lies at the floor, and has no values */
    uint8_t step;   /* heeded in the first sounding block of each span */
} stapes_mel_block;

typedef struct {
    int32_t frames, frame, bands;
    int32_t thrift; /* encoder: the squared error, in 1/1024 of a squared step, that saving a bit is worth */
    int32_t step, step_span, last_size, last_silent, references;
    int32_t means[STAPES_MEL_REFERENCES][STAPES_MEL_BANDS]; /* of recent blocks, the latest first */
    uint16_t past[2][STAPES_MEL_BANDS];                     /* recent magnitudes: in means, in other rows */
    int16_t accord[STAPES_MEL_LEADS][STAPES_MEL_BANDS];     /* how columns' signs have gone with the first few */
    int32_t odds[STAPES_MEL_KINDS][STAPES_MEL_CLUES][STAPES_MEL_CLASSES];
    stapes_context split[STAPES_MEL_LARGEST + 1][2], silent[2], restep, reference[STAPES_MEL_REFERENCES];
    stapes_context sign[STAPES_MEL_CLASSES];
} stapes_mel_model;

/* Whether every field lies within the format's limits. */
int stapes_mel_valid(const stapes_mel_header *header);

/* A decoder must check the header that it has read with stapes_mel_valid(). */
void stapes_mel_code_header(stapes_coder *coder, stapes_mel_header *header);

/* How many frames a clip has, and how many rows of values its blocks may cover. */
int32_t stapes_mel_frames(const stapes_mel_header *header);
int32_t stapes_mel_rows(const stapes_mel_header *header);

void stapes_mel_start(stapes_mel_model *model, const stapes_mel_header *header, int32_t thrift);

/* The largest size that the next block may have. */
int stapes_mel_largest(const stapes_mel_model *model);

/* Codes the next block. `values` has a row of `bands` coefficients, in 1/1024 dB, for each frame.
 * An encoder passes them unquantised. In both directions they end as what the decoder gets. */
void stapes_mel_code_block(stapes_coder *coder, stapes_mel_model *model, stapes_mel_block *block, int32_t *values);

/* Codes all that follows the header, and returns the level. `blocks` and `values` have
 * stapes_mel_rows() rows; a block stands in the row of its first frame. */
int stapes_mel_code_clip(stapes_coder *coder, stapes_mel_model *model, stapes_mel_block *blocks, int32_t *values,
                         int level);

#endif
