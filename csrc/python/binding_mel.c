#include "binding.h"
#include "mel_model.h"

static PyObject *refuse(const char *reason) {
    PyErr_SetString(PyExc_ValueError, reason);
    return NULL;
}

static Py_ssize_t blocks_bytes(const stapes_mel_header *header) {
    return stapes_mel_rows(header) * (Py_ssize_t)sizeof(stapes_mel_block);
}

static Py_ssize_t values_bytes(const stapes_mel_header *header) {
    return stapes_mel_rows(header) * header->bands * (Py_ssize_t)sizeof(int32_t);
}

static PyObject *mel_encode(PyObject *module, PyObject *arguments) {
    int milliseconds, bandwidth, bands, bitrate, level, thrift;
    Py_buffer blocks, values, output;
    PyObject *result;
    (void)module;
    if (!PyArg_ParseTuple(arguments, "(iiii)iiw*w*w*", &milliseconds, &bandwidth, &bands, &bitrate, &level, &thrift,
                          &blocks, &values, &output))
        return NULL;
    stapes_mel_header header = {milliseconds, bandwidth, bands, bitrate};
    if (!stapes_mel_valid(&header) || level < 0 || level >= STAPES_MEL_LEVELS || thrift < 0 || thrift > 0xFFFF) {
        result = refuse("a field is out of range");
    } else if (blocks.len != blocks_bytes(&header) || values.len != values_bytes(&header) || !output.len ||
               (uintptr_t)values.buf % sizeof(int32_t)) {
        result = refuse("the buffers do not fit the header");
    } else {
        stapes_coder coder;
        stapes_mel_model model;
        size_t length;
        Py_BEGIN_ALLOW_THREADS
        stapes_start_encoder(&coder, output.buf, (size_t)output.len);
        stapes_mel_code_header(&coder, &header);
        stapes_mel_start(&model, &header, thrift);
        stapes_mel_code_clip(&coder, &model, blocks.buf, values.buf, level);
        length = stapes_finish(&coder);
        Py_END_ALLOW_THREADS
        result = PyLong_FromSize_t(length);
    }
    PyBuffer_Release(&blocks);
    PyBuffer_Release(&values);
    PyBuffer_Release(&output);
    return result;
}

/* Starts a decoder and reads the header. Returns 0, with an exception set, if there is none. */
static int read_header(PyObject *body, stapes_coder *coder, stapes_mel_header *header) {
    char *bytes;
    Py_ssize_t length;
    if (PyBytes_AsStringAndSize(body, &bytes, &length) < 0) return 0;
    stapes_start_decoder(coder, (const uint8_t *)bytes, (size_t)length);
    stapes_mel_code_header(coder, header);
    if (!coder->ended && stapes_mel_valid(header)) return 1;
    refuse(coder->ended ? "is cut short" : "is damaged: its header is out of range");
    return 0;
}

static PyObject *mel_header(PyObject *module, PyObject *body) {
    stapes_coder coder;
    stapes_mel_header header;
    (void)module;
    if (!read_header(body, &coder, &header)) return NULL;
    return Py_BuildValue("iiii", (int)header.milliseconds, (int)header.bandwidth, (int)header.bands,
                         (int)header.bitrate);
}

static PyObject *mel_decode(PyObject *module, PyObject *body) {
    stapes_coder coder;
    stapes_mel_header header;
    stapes_mel_model model;
    PyObject *result = NULL;
    (void)module;
    if (!read_header(body, &coder, &header)) return NULL;
    stapes_mel_block *blocks = PyMem_Calloc(1, (size_t)blocks_bytes(&header));
    int32_t *values = PyMem_Calloc(1, (size_t)values_bytes(&header));
    if (blocks && values) {
        int level;
        Py_BEGIN_ALLOW_THREADS
        stapes_mel_start(&model, &header, 0);
        level = stapes_mel_code_clip(&coder, &model, blocks, values, 0);
        Py_END_ALLOW_THREADS
        /* The decoder reads four bytes ahead, and an encoder finishes with at most two. */
        if (coder.ended)
            refuse("is cut short");
        else if (coder.size + 2 > coder.position)
            refuse("is damaged: bytes follow its end");
        else
            result = Py_BuildValue("iy#y#", level, (char *)blocks, blocks_bytes(&header), (char *)values,
                                   values_bytes(&header));
    } else {
        PyErr_NoMemory();
    }
    PyMem_Free(blocks);
    PyMem_Free(values);
    return result;
}

PyMethodDef stapes_mel_methods[] = {
    {"mel_encode", mel_encode, METH_VARARGS, NULL},
    {"mel_header", mel_header, METH_O, NULL},
    {"mel_decode", mel_decode, METH_O, NULL},
    {NULL, NULL, 0, NULL},
};
