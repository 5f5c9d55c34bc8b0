#include "mel_model.h"

#include <string.h>

#define BIT 4096 /* log odds are base 2, in 1/4096 */
#define SIXTEENTH (BIT / 16)
#define MOST_ODDS (12 * BIT - 1)
#define UNARY 14
#define LONGEST_PREFIX 20
#define LEVEL_BITS 9
#define STEP_BITS 6
#define MARGIN 2

enum { NEAR, TRAIL, PAST, COLUMN, ROW, SIZE, BASE, FIRST_ROW };
enum { NOT_ZERO, OVER_ONE, OVER_MORE, ROW_GOES_ON, BLOCK_GOES_ON };

/* Each kind of decision starts with log odds, in 1/16 bit, of a slope times the class of each clue,
 * plus a base, plus an offset in a block's first row. */
static const int8_t PRIOR[STAPES_MEL_KINDS][STAPES_MEL_CLUES + 2] = {
    {4, 3, 2, -5, -5, 2, -24, 8},  {5, 1, 2, -8, -7, 3, -40, 20}, {3, -2, 1, -5, -6, 6, -28, 20},
    {4, 5, 3, -4, -8, 1, -12, 24}, {7, 6, 2, 0, 4, 4, -28, 48},
};

/* The chance of a 0 at log odds of -12, -11, ... 12 bits for a 1. */
static const uint16_t CHANCE[25] = {32760, 32752, 32736, 32704, 32640, 32514, 32264, 31775, 30840,
                                    29127, 26214, 21845, 16384, 10923, 6554,  3641,  1928,  993,
                                    504,   254,   128,   64,    32,    16,    8};

/* 256 * 2^(i / 8) */
static const int32_t EIGHTHS[8] = {256, 279, 304, 332, 362, 395, 431, 470};

/* Two classes to the octave. */
static const uint8_t CLASS[64] = {0,  1,  2,  3,  4,  4,  5,  5,  6,  6,  6,  6,  7,  7,  7,  7,
                                  8,  8,  8,  8,  8,  8,  8,  8,  9,  9,  9,  9,  9,  9,  9,  9,
                                  10, 10, 10, 10, 10, 10, 10, 10, 10, 10, 10, 10, 10, 10, 10, 10,
                                  11, 11, 11, 11, 11, 11, 11, 11, 11, 11, 11, 11, 11, 11, 11, 11};

/* The magnitudes around a coefficient, and the classes that they and its place give. */
typedef struct {
    uint8_t rows[3][STAPES_MEL_BANDS + 2 * MARGIN]; /* this row and the two before it */
    int32_t trail, busy[3];                         /* fading sum along this row; sum of each row */
    int row, size;
    int clues[STAPES_MEL_CLUES];
} surroundings;

static int32_t least(int32_t a, int32_t b) { return a < b ? a : b; }
static int32_t absolute(int32_t value) { return value < 0 ? -value : value; }
static int32_t within(int32_t value, int32_t limit) { return value < -limit ? -limit : least(value, limit); }
static int32_t limited(int32_t value) { return within(value, STAPES_MEL_MOST_VALUE); }

static int32_t dequantised(int32_t index, int32_t step) {
    return absolute(index) > STAPES_MEL_MOST_VALUE / step ? (index < 0 ? -1 : 1) * STAPES_MEL_MOST_VALUE : index * step;
}

static int class_of(int32_t amount) {
    return amount < 64 ? CLASS[amount] : 12 + (amount >= 96) + (amount >= 128) + (amount >= 192);
}

static int32_t code_golomb(stapes_coder *coder, int32_t value, int order) {
    int32_t base = 0;
    while (order < LONGEST_PREFIX && stapes_code(coder, value - base >= INT32_C(1) << order, STAPES_EVEN))
        base += INT32_C(1) << order++;
    return base + (int32_t)stapes_code_bits(coder, (uint32_t)(value - base), order);
}

int stapes_mel_valid(const stapes_mel_header *header) {
    return header->milliseconds >= STAPES_MEL_SHORTEST && header->milliseconds <= STAPES_MEL_LONGEST &&
           header->bandwidth >= 1000 && header->bandwidth <= STAPES_MEL_FULL_BANDWIDTH && header->bands >= 1 &&
           header->bands <= STAPES_MEL_BANDS && header->bitrate >= 100 && header->bitrate <= 3000;
}

void stapes_mel_code_header(stapes_coder *coder, stapes_mel_header *header) {
    if (!coder->output) memset(header, 0, sizeof *header);
    if (stapes_code(coder, header->milliseconds % 1000 != 0, STAPES_EVEN))
        header->milliseconds = code_golomb(coder, header->milliseconds, 10);
    else
        header->milliseconds = 1000 * least(1 + code_golomb(coder, header->milliseconds / 1000 - 1, 3), 1000);
    if (!stapes_code(coder, header->bandwidth != STAPES_MEL_FULL_BANDWIDTH, STAPES_EVEN))
        header->bandwidth = STAPES_MEL_FULL_BANDWIDTH;
    else if (!stapes_code(coder, header->bandwidth != 8000, STAPES_EVEN))
        header->bandwidth = 8000;
    else
        header->bandwidth = (int32_t)stapes_code_bits(coder, (uint32_t)header->bandwidth, 14);
    if (stapes_code(coder, header->bands != STAPES_MEL_BANDS, STAPES_EVEN))
        header->bands = (int32_t)stapes_code_bits(coder, (uint32_t)header->bands, 6);
    else
        header->bands = STAPES_MEL_BANDS;
    if (stapes_code(coder, header->bitrate % 100 != 0, STAPES_EVEN))
        header->bitrate = (int32_t)stapes_code_bits(coder, (uint32_t)header->bitrate, 12);
    else
        header->bitrate = 100 * (1 + code_golomb(coder, header->bitrate / 100 - 1, 2));
}

int32_t stapes_mel_frames(const stapes_mel_header *header) { return 1 + header->milliseconds / 20; }

int32_t stapes_mel_rows(const stapes_mel_header *header) {
    return (stapes_mel_frames(header) + STAPES_MEL_SPAN - 1) / STAPES_MEL_SPAN * STAPES_MEL_SPAN;
}

static stapes_context context_of(int in_32, int seen) {
    stapes_context context = {(uint16_t)(in_32 * (STAPES_CERTAIN / 32)), (uint16_t)seen};
    return context;
}

void stapes_mel_start(stapes_mel_model *model, const stapes_mel_header *header, int32_t thrift) {
    memset(model, 0, sizeof *model);
    model->frames = stapes_mel_frames(header);
    model->bands = header->bands;
    model->thrift = thrift;
    model->step_span = -1;
    model->last_size = STAPES_MEL_LARGEST;
    for (int kind = 0; kind < STAPES_MEL_KINDS; kind++) {
        for (int clue = 0; clue < STAPES_MEL_CLUES; clue++)
            for (int rank = 0; rank < STAPES_MEL_CLASSES; rank++)
                model->odds[kind][clue][rank] = (PRIOR[kind][clue] * rank + (clue ? 0 : PRIOR[kind][BASE])) * SIXTEENTH;
        model->odds[kind][ROW][0] = PRIOR[kind][FIRST_ROW] * SIXTEENTH;
    }
    for (int rank = 0; rank < STAPES_MEL_CLASSES; rank++) model->sign[rank] = context_of(16 + least(rank, 12), 48);
    for (int size = 0; size <= STAPES_MEL_LARGEST; size++) {
        model->split[size][0] = context_of(26, 4);
        model->split[size][1] = context_of(16, 4);
    }
    model->silent[0] = model->restep = context_of(30, 4);
    model->silent[1] = context_of(12, 2);
    for (int index = 0; index < STAPES_MEL_REFERENCES; index++)
        model->reference[index] = context_of(index ? 12 : 18, 6);
}

int stapes_mel_largest(const stapes_mel_model *model) {
    int size = STAPES_MEL_SMALLEST;
    while (size < STAPES_MEL_LARGEST && !(model->frame >> size & 1) && model->frame + (1 << size) < model->frames)
        size++;
    return size;
}

/* ---- The model of one coefficient ---- */

static void begin_row(surroundings *around, int row) {
    memmove(around->rows[1], around->rows[0], 2 * sizeof around->rows[0]);
    memset(around->rows[0], 0, sizeof around->rows[0]);
    around->busy[2] = around->busy[1];
    around->busy[1] = around->busy[0];
    around->busy[0] = around->trail = 0;
    around->row = row;
    around->clues[ROW] = CLASS[row];
    around->clues[SIZE] = around->size;
}

static void find_clues(const stapes_mel_model *model, surroundings *around, int column) {
    const uint8_t *here = around->rows[0] + MARGIN + column, *above = around->rows[1] + MARGIN + column;
    int32_t near = 3 * (here[-1] + above[0]) + 2 * (here[-2] + around->rows[2][MARGIN + column]) +
                   above[-1] + above[1] + above[2];
    around->clues[NEAR] = class_of(near);
    around->clues[TRAIL] = class_of(around->trail >> 4);
    around->clues[PAST] = class_of(model->past[around->row > 0][column] >> 5);
    around->clues[COLUMN] = CLASS[column];
}

/* Whether a row may end before this column. */
static int is_stop(int column) { return column >= 4 && !(column & (column - 1)); }

static void note_magnitude(surroundings *around, int column, int32_t magnitude) {
    int32_t capped = least(magnitude, 3);
    around->rows[0][MARGIN + column] = (uint8_t)least(magnitude, 15);
    around->trail += 64 * capped - (around->trail >> 3);
    around->busy[0] += capped;
}

static int32_t odds_of(const stapes_mel_model *model, const surroundings *around, int kind) {
    int32_t sum = 0;
    for (int clue = 0; clue < STAPES_MEL_CLUES; clue++) sum += model->odds[kind][clue][around->clues[clue]];
    return within(sum, MOST_ODDS);
}

static int code_exceeds(stapes_coder *coder, stapes_mel_model *model, const surroundings *around, int kind, int bit) {
    uint32_t place = (uint32_t)(odds_of(model, around, kind) + 12 * BIT), whole = place / BIT;
    uint32_t zero = CHANCE[whole] - (uint32_t)(CHANCE[whole] - CHANCE[whole + 1]) * (place % BIT) / BIT;
    bit = stapes_code(coder, bit, zero);
    int32_t change = ((int32_t)zero - (bit ? 0 : (int32_t)STAPES_CERTAIN)) / 128;
    if (change)
        for (int clue = 0; clue < STAPES_MEL_CLUES; clue++) {
            int32_t *odds = &model->odds[kind][clue][around->clues[clue]];
            *odds = within(*odds + change, MOST_ODDS);
        }
    return bit;
}

static int32_t code_magnitude(stapes_coder *coder, stapes_mel_model *model, const surroundings *around,
                              int32_t wanted) {
    int32_t magnitude = 0;
    while (magnitude < UNARY && code_exceeds(coder, model, around, least(magnitude, OVER_MORE), wanted > magnitude))
        magnitude++;
    return magnitude < UNARY ? magnitude : UNARY + code_golomb(coder, wanted - UNARY, 2);
}

/* A sound tends to swell and fade with one shape, so a row's first columns hint at the signs of the rest. */
static int code_negative(stapes_coder *coder, stapes_mel_model *model, const int32_t *indices, int column,
                         int negative) {
    int32_t lean = 0;
    for (int lead = 0; lead < least(column, STAPES_MEL_LEADS); lead++)
        lean += within(indices[lead], 2) * model->accord[lead][column];
    int expected = lean < 0;
    return expected ^ stapes_code_adaptive(coder, negative ^ expected, &model->sign[class_of(absolute(lean) >> 4)]);
}

/* ---- The encoder's choices, which are no part of the format ---- */

/* Rough costs beyond the log odds: of a first and a further unit of magnitude, of passing a stop, of a row. */
#define FIRST_COST (3 * BIT / 4)
#define NEXT_COST (3 * BIT / 8)
#define STOP_COST (7 * BIT / 2)
#define ROW_COST BIT

static int nearest_reference(const stapes_mel_model *model, const int32_t *means, int32_t step) {
    int best = 0;
    int32_t lowest = INT32_MAX;
    for (int index = 0; index < model->references; index++) {
        int32_t cost = step * least(index, 3) * 2 / 3;
        for (int column = 0; column < model->bands; column++)
            cost += absolute(limited(means[column]) - model->means[index][column]);
        if (cost < lowest) lowest = cost, best = index;
    }
    return best;
}

/* What some bits are worth, in 1/4096 of a squared step. They are given as log odds are. */
static int64_t price(const stapes_mel_model *model, int32_t bits) { return (int64_t)bits * model->thrift / 1024; }

/* Turns a row's values into indices, rounding toward zero and ending the row early wherever the bits
 * saved are worth the error. Returns what the row gains over one of zeros, as a price. */
static int64_t quantise_row(const stapes_mel_model *model, surroundings *around, int32_t step, int32_t *values) {
    int64_t gain = 0, best = 0;
    int end = model->bands, kept = 0, hopeful = 0;
    int32_t too_small = step * 5 / 8; /* to be a row's last index */
    for (int column = 0; column < end; column++) hopeful |= absolute(values[column]) > too_small;
    if (!hopeful) end = 0;
    while (end > 0 && absolute(values[end - 1]) <= too_small) end--;
    for (int column = 0; column < end; column++) {
        int32_t magnitude = 0;
        if (is_stop(column)) gain -= price(model, STOP_COST);
        if (2 * absolute(values[column]) > step) {
            int32_t exact = absolute(values[column]) * 64 / step;
            magnitude = (exact + 32) / 64;
            find_clues(model, around, column);
            int64_t first = price(model, FIRST_COST - odds_of(model, around, NOT_ZERO)), last = first;
            if (magnitude > 1) last = price(model, NEXT_COST - odds_of(model, around, least(magnitude - 1, OVER_MORE)));
            if (128 * (exact - 64 * magnitude) + 4096 < last) magnitude--;
            if (magnitude) gain += (int64_t)64 * magnitude * (2 * exact - 64 * magnitude) - first;
            if (magnitude && gain > best) best = gain, kept = column + 1;
        }
        note_magnitude(around, column, magnitude);
        values[column] = values[column] < 0 ? -magnitude : magnitude;
    }
    memset(values + kept, 0, (size_t)(model->bands - kept) * sizeof *values);
    memset(around->rows[0] + MARGIN + kept, 0, (size_t)(model->bands - kept));
    return best;
}

/* Quantises a block, and returns how many of its rows are worth their bits. The others become zeros. */
static int quantise(const stapes_mel_model *model, int size, int32_t step, const int32_t *predicted, int32_t *values) {
    surroundings around = {.size = size};
    int64_t gain = 0, best = 0;
    int kept = 0, count = model->bands << size;
    for (int at = 0; at < count; at++) values[at] = limited(values[at]);
    for (int column = 0; column < model->bands; column++) values[column] -= predicted[column];
    for (int row = 0; row < 1 << size; row++) {
        begin_row(&around, row);
        gain += quantise_row(model, &around, step, values + row * model->bands) - price(model, ROW_COST);
        if (gain > best) best = gain, kept = row + 1;
    }
    memset(values + kept * model->bands, 0, (size_t)(count - kept * model->bands) * sizeof *values);
    return kept;
}

/* ---- Blocks ---- */

static int code_size(stapes_coder *coder, stapes_mel_model *model, int wanted) {
    int size = stapes_mel_largest(model);
    while (size > STAPES_MEL_SMALLEST &&
           stapes_code_adaptive(coder, wanted < size, &model->split[size][model->last_size < size]))
        size--;
    return model->last_size = size;
}

static void code_step(stapes_coder *coder, stapes_mel_model *model, int wanted) {
    int32_t span = model->frame / STAPES_MEL_SPAN;
    if (span == model->step_span) return;
    if (model->step_span < 0 || stapes_code_adaptive(coder, wanted != model->step, &model->restep))
        model->step = (int32_t)stapes_code_bits(coder, (uint32_t)wanted, STEP_BITS);
    model->step_span = span;
}

static int code_reference(stapes_coder *coder, stapes_mel_model *model, int wanted) {
    int index = 0;
    while (index + 1 < model->references && stapes_code_adaptive(coder, wanted > index, &model->reference[index]))
        index++;
    return index;
}

static void code_row(stapes_coder *coder, stapes_mel_model *model, surroundings *around, int32_t *indices) {
    int end = model->bands, column;
    int32_t tail = around->busy[1] + around->busy[2]; /* what the two rows above hold from here on */
    while (end > 0 && !indices[end - 1]) end--;
    for (column = 0; column < model->bands; column++) {
        int32_t index = indices[column], magnitude;
        find_clues(model, around, column);
        if (is_stop(column)) {
            int near = around->clues[NEAR];
            around->clues[NEAR] = class_of(tail);
            if (!code_exceeds(coder, model, around, ROW_GOES_ON, column < end)) break;
            around->clues[NEAR] = near;
        }
        if (!around->row && !column && !model->references)
            magnitude = code_golomb(coder, absolute(index), 5);
        else
            magnitude = code_magnitude(coder, model, around, absolute(index));
        indices[column] = magnitude && code_negative(coder, model, indices, column, index < 0) ? -magnitude : magnitude;
        note_magnitude(around, column, magnitude);
        tail -= least(around->rows[1][MARGIN + column], 3) + least(around->rows[2][MARGIN + column], 3);
    }
}

static void learn_row(stapes_mel_model *model, const surroundings *around, const int32_t *indices) {
    uint16_t *past = model->past[around->row > 0];
    for (int column = 0; column < model->bands; column++)
        past[column] =
            (uint16_t)(past[column] - (past[column] >> 4) + 128 * least(around->rows[0][MARGIN + column], 3));
    for (int lead = 0; lead < least(model->bands, STAPES_MEL_LEADS); lead++) {
        int32_t weight = 12 * within(indices[lead], 2);
        int16_t *accord = model->accord[lead];
        for (int column = lead + 1; weight && column < model->bands; column++)
            if (indices[column])
                accord[column] = (int16_t)(accord[column] - accord[column] / 8 + weight * within(indices[column], 2));
    }
}

/* Codes the indices of the first `rows` rows, and leaves each multiplied by the step. */
static void code_rows(stapes_coder *coder, stapes_mel_model *model, int size, int32_t step, int rows, int32_t *values) {
    surroundings around = {.size = size};
    for (int row = 0; row < 1 << size; row++, values += model->bands) {
        begin_row(&around, row);
        find_clues(model, &around, 0);
        around.clues[NEAR] = class_of(around.busy[1]);
        around.clues[TRAIL] = class_of(around.busy[2]);
        if (!code_exceeds(coder, model, &around, BLOCK_GOES_ON, row < rows)) break;
        code_row(coder, model, &around, values);
        learn_row(model, &around, values);
        for (int column = 0; column < model->bands; column++)
            if (values[column]) values[column] = dequantised(values[column], step);
    }
}

void stapes_mel_code_block(stapes_coder *coder, stapes_mel_model *model, stapes_mel_block *block, int32_t *values) {
    int encoding = coder->output != NULL;
    int size = code_size(coder, model, block->size);
    size_t row_bytes = (size_t)model->bands * sizeof *values;
    model->last_silent = stapes_code_adaptive(coder, block->silent, &model->silent[model->last_silent]);
    if (!encoding || model->last_silent) memset(values, 0, row_bytes << size);
    if (!model->last_silent) {
        code_step(coder, model, block->step);
        int eighths = model->step + 4 * (STAPES_MEL_LARGEST - size);
        int32_t step = EIGHTHS[eighths % 8] << eighths / 8;
        const int32_t *predicted =
            model->means[code_reference(coder, model, encoding ? nearest_reference(model, values, step) : 0)];
        code_rows(coder, model, size, step, encoding ? quantise(model, size, step, predicted, values) : 0, values);
        for (int column = 0; column < model->bands; column++)
            values[column] = limited(values[column] + predicted[column]);
        memmove(model->means[1], model->means[0], (STAPES_MEL_REFERENCES - 1) * sizeof model->means[0]);
        memcpy(model->means[0], values, row_bytes);
        model->references = least(model->references + 1, STAPES_MEL_REFERENCES);
    }
    block->size = (uint8_t)size;
    block->silent = (uint8_t)model->last_silent;
    block->step = (uint8_t)model->step;
    model->frame += 1 << size;
}

int stapes_mel_code_clip(stapes_coder *coder, stapes_mel_model *model, stapes_mel_block *blocks, int32_t *values,
                         int level) {
    while (model->frame < model->frames && (coder->output || !coder->ended))
        stapes_mel_code_block(coder, model, blocks + model->frame, values + model->frame * model->bands);
    return (int)stapes_code_bits(coder, (uint32_t)level, LEVEL_BITS);
}
