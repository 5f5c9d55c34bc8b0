#include "digest_model.h"

#include <string.h>

#define TOP_PLANE 15
#define CONTEXTS 8
#define FIRST_LINE_BYTE 30 /* the spectra have the stream to themselves up to here */
#define BYTES_PER_LINE 4   /* then a line is due every so many bytes */
#define DOUBLE_TURN 2      /* has two impact rates, so that four fit into 51 bytes */
#define DROP_CLASSES 7

/* One spectrum's coefficients, as far as they are coded. */
typedef struct {
    const int32_t *source; /* NULL in a decoder */
    int32_t known[STAPES_DIGEST_BANDS];
    stapes_context significance[CONTEXTS];
} spectrum;

typedef struct {
    const stapes_lines *source; /* NULL in a decoder */
    stapes_lines known;
    int capacity, done, harmonics_bits;
    stapes_context drop[DROP_CLASSES];
} line_list;

typedef struct {
    stapes_coder coder;
    spectrum steady, transient;
    line_list tones, impacts;
    size_t turns; /* how many lines have been due */
    int version;
    int steps; /* of the plane at hand, two for each index */
} stream;

int stapes_digest_groups(int bandwidth) {
    static const uint8_t least_bandwidth[] = {11, 12, 14, 17, 19, 22, 25, 28, 32, 36, 41, 46, 52, 58, 65, 72, 80};
    int groups = 7;
    while (groups < STAPES_DIGEST_GROUPS && bandwidth >= least_bandwidth[groups - 7]) groups++;
    return groups;
}

static int floor_log2(uint32_t value) {
    int log = 0;
    while (value >>= 1) log++;
    return log;
}

static uint32_t magnitude(int32_t value) { return value < 0 ? 0u - (uint32_t)value : (uint32_t)value; }

static void start_spectrum(spectrum *coded, const int32_t *source) {
    /* A Laplace distribution with heavier tails, at thresholds from 1/8 to 16 times its scale. */
    static const uint16_t zero[CONTEXTS] = {17400, 18400, 20300, 23900, 28200, 31100, 32400, 32700};
    coded->source = source;
    for (int i = 0; i < CONTEXTS; i++) coded->significance[i] = (stapes_context){zero[i], 14};
}

static void start_lines(line_list *list, const stapes_lines *source, int capacity) {
    list->source = source;
    list->capacity = capacity;
    list->known.rest = STAPES_DIGEST_UNKNOWN;
    for (int i = 0; i < DROP_CLASSES; i++) list->drop[i] = (stapes_context){STAPES_EVEN, 2};
}

/* One bit of one coefficient. `known` is 0 until its first 1, and then the middle of what is possible.
 * `twin` is the other spectrum's coefficient of the same index, whose sign it tends to share. */
static void code_coefficient(stapes_coder *coder, spectrum *coded, int index, int plane, int32_t twin) {
    int32_t source = coded->source ? coded->source[index] : 0, known = coded->known[index];
    int32_t half = INT32_C(1) << (plane - 1);
    int bit = magnitude(source) >> plane & 1;
    if (known) {
        known += stapes_code(coder, bit, STAPES_EVEN) == (known > 0) ? half : -half;
    } else {
        /* Coefficient k is expected to be about 64 / (k + 1) dB in size. */
        int context = plane + floor_log2((uint32_t)index + 1) - 8;
        context = context < 0 ? 0 : context < CONTEXTS ? context : CONTEXTS - 1;
        if (stapes_code_adaptive(coder, bit, &coded->significance[context])) {
            uint32_t positive = twin > 0 ? 26624 : twin < 0 ? 6144 : STAPES_EVEN;
            known = stapes_code(coder, source < 0, positive) ? -3 * half : 3 * half;
        }
    }
    if (!coder->ended) coded->known[index] = known;
}

/* An Exp-Golomb number from 0 to 126 with an adaptive prefix. */
static int32_t code_drop(stapes_coder *coder, line_list *list, uint32_t drop) {
    int size = 0;
    while (size < DROP_CLASSES - 1 && stapes_code_adaptive(coder, size < floor_log2(drop + 1), &list->drop[size]))
        size++;
    return (int32_t)((1u << size | stapes_code_bits(coder, drop + 1, size)) - 1);
}

/* The next prominence, then whether a line has it (else it bounds the rest), then that line's place. */
static void code_line(stapes_coder *coder, line_list *list) {
    stapes_lines *known = &list->known;
    const stapes_lines *source = list->source;
    int index = known->count, is_line = source && index < source->count && index < list->capacity;
    if (list->done) return;

    int32_t prominence = !source ? 0 : is_line ? source->prominence[index] : source->rest;
    if (index == 0)
        prominence = (int32_t)stapes_code_bits(coder, (uint32_t)prominence, 6);
    else
        prominence = known->rest - code_drop(coder, list, (uint32_t)known->rest - (uint32_t)prominence);
    if (coder->ended) return;
    known->rest = prominence < 0 ? 0 : prominence;

    list->done = index == list->capacity || known->rest == STAPES_DIGEST_UNKNOWN ||
                 !stapes_code(coder, is_line, STAPES_CERTAIN / 8);
    if (list->done) return;
    uint32_t position = stapes_code_bits(coder, is_line ? (uint32_t)source->position[index] : 0, 10);
    int has_harmonics = list->harmonics_bits > 0;
    uint32_t harmonics = is_line && has_harmonics ? (uint32_t)source->harmonics[index] : 0;
    harmonics = stapes_code_bits(coder, harmonics, list->harmonics_bits);
    if (coder->ended) return;
    if (has_harmonics) known->harmonics[index] = (int32_t)harmonics;
    known->prominence[index] = known->rest;
    known->position[index] = (int32_t)position;
    known->count++;
}

static void code_next_line(stream *coded) {
    size_t turn = coded->turns++, impact_every = coded->version == 1 ? 3 : 2;
    int is_impact = turn % impact_every == 0 ? !coded->impacts.done : coded->tones.done;
    code_line(&coded->coder, is_impact ? &coded->impacts : &coded->tones);
    if (coded->version > 1 && turn == DOUBLE_TURN) code_line(&coded->coder, &coded->impacts);
}

/* Bytes shifted out so far, which is the same in the encoder and the decoder. */
static size_t bytes_spent(const stapes_coder *coder) { return coder->position - (coder->output ? 0 : 4); }

/* A value that is usually `usual`, and otherwise takes `count` bits. */
static int32_t code_field(stapes_coder *coder, int32_t value, int32_t usual, uint32_t chance, int count) {
    if (!stapes_code(coder, value != usual, chance)) return usual;
    return (int32_t)stapes_code_bits(coder, (uint32_t)value, count);
}

static int code_head(stapes_coder *coder, int32_t *level, int32_t *duration, int32_t *bandwidth) {
    *level = (int32_t)stapes_code_bits(coder, (uint32_t)*level, 9);
    *duration = code_field(coder, *duration, STAPES_DIGEST_TEN_SECONDS, STAPES_EVEN, 8);
    *bandwidth = code_field(coder, *bandwidth, STAPES_DIGEST_FULL_BAND, STAPES_CERTAIN / 8 * 7, 7);
    return !coder->ended && *bandwidth >= 10 && *bandwidth <= STAPES_DIGEST_FULL_BAND;
}

/* Returns the plane in which the stream ended, or 0. */
static int code_rest(stream *coded, const stapes_digest *source, int groups) {
    stapes_coder *coder = &coded->coder;
    start_spectrum(&coded->steady, source ? source->steady : NULL);
    start_spectrum(&coded->transient, source ? source->transient : NULL);
    start_lines(&coded->tones, source ? &source->tones : NULL, STAPES_DIGEST_TONES);
    start_lines(&coded->impacts, source ? &source->impacts : NULL, STAPES_DIGEST_IMPACTS);
    coded->impacts.harmonics_bits = coded->version == 1 ? 0 : 2;

    for (int plane = TOP_PLANE; plane >= 1; plane--) {
        coded->steps = 0;
        for (int index = 0; index < 4 * groups && !coder->ended; index++) {
            if (bytes_spent(coder) >= FIRST_LINE_BYTE + BYTES_PER_LINE * coded->turns) code_next_line(coded);
            if (index < groups) code_coefficient(coder, &coded->transient, index, plane, coded->steady.known[index]);
            coded->steps += !coder->ended;
            code_coefficient(coder, &coded->steady, index, plane, coded->transient.known[index]);
            coded->steps += !coder->ended;
        }
        if (coder->ended) return plane;
    }
    while (!coder->ended && !(coded->tones.done && coded->impacts.done)) code_next_line(coded);
    return 0;
}

size_t stapes_digest_encode(const stapes_digest *digest, uint8_t *body, size_t size) {
    /* The whole stream is written, since a later bit can carry into the bytes that are kept. */
    uint8_t whole[STAPES_DIGEST_MAX_STREAM] = {0};
    int32_t level = digest->level, duration = digest->duration, bandwidth = digest->bandwidth;
    stream coded;
    memset(&coded, 0, sizeof coded);
    coded.version = STAPES_DIGEST_VERSION;
    stapes_start_encoder(&coded.coder, whole, sizeof whole);
    code_head(&coded.coder, &level, &duration, &bandwidth);
    code_rest(&coded, digest, stapes_digest_groups(bandwidth));
    size_t length = stapes_finish(&coded.coder);
    if (length < STAPES_DIGEST_MIN_STREAM) length = STAPES_DIGEST_MIN_STREAM;
    if (length > sizeof whole) length = sizeof whole;
    if (length > size) length = size;
    memcpy(body, whole, length);
    return length;
}

int stapes_digest_decode(stapes_digest *digest, int version, const uint8_t *body, size_t size) {
    stream coded;
    memset(&coded, 0, sizeof coded);
    memset(digest, 0, sizeof *digest);
    coded.version = version;
    stapes_start_decoder(&coded.coder, body, size);
    if (!code_head(&coded.coder, &digest->level, &digest->duration, &digest->bandwidth)) return 0;
    digest->plane = code_rest(&coded, NULL, stapes_digest_groups(digest->bandwidth));
    digest->steps = digest->plane ? coded.steps : 0;
    digest->whole = !coded.coder.ended;
    memcpy(digest->steady, coded.steady.known, sizeof digest->steady);
    memcpy(digest->transient, coded.transient.known, sizeof digest->transient);
    digest->tones = coded.tones.known;
    digest->impacts = coded.impacts.known;
    return 1;
}
