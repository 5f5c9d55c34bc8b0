#include "binding.h"
#include "twostage_model.h"

#include <string.h>

#define MOST_VALUES (1 << 24)
#define MOST_BYTES_A_VALUE 24 /* Twelve adaptive bits at their worst odds, the longest escape and a sign. */

static PyObject *twostage_encode(PyObject *module, PyObject *arguments) {
    const char *given;
    Py_ssize_t bytes, size;
    PyObject *result = NULL;
    (void)module;
    if (!PyArg_ParseTuple(arguments, "y#n", &given, &bytes, &size)) return NULL;
    size_t count = (size_t)bytes / sizeof(int32_t), capacity = MOST_BYTES_A_VALUE * count + 2;
    if (size < 1 || count > MOST_VALUES || count / (size_t)size * (size_t)size * sizeof(int32_t) != (size_t)bytes)
        return PyErr_Format(PyExc_ValueError, "the values do not form blocks of %zd", size);
    int32_t *values = PyMem_Malloc((size_t)bytes);
    uint8_t *stream = PyMem_Malloc(capacity);
    if (values && stream) {
        stapes_coder coder;
        stapes_start_encoder(&coder, stream, capacity);
        if (stapes_twostage_code(&coder, memcpy(values, given, (size_t)bytes), count / (size_t)size, (size_t)size))
            result = PyBytes_FromStringAndSize((const char *)stream, (Py_ssize_t)stapes_finish(&coder));
        else
            PyErr_SetString(PyExc_ValueError, "a value is out of range");
    } else {
        PyErr_NoMemory();
    }
    PyMem_Free(values);
    PyMem_Free(stream);
    return result;
}

static PyObject *twostage_decode(PyObject *module, PyObject *arguments) {
    const char *stream;
    Py_ssize_t length, blocks, size;
    PyObject *result = NULL;
    stapes_coder coder;
    (void)module;
    if (!PyArg_ParseTuple(arguments, "y#nn", &stream, &length, &blocks, &size)) return NULL;
    if (blocks < 1 || size < 1 || blocks > MOST_VALUES / size)
        return PyErr_Format(PyExc_ValueError, "cannot hold %zd blocks of %zd", blocks, size);
    int32_t *values = PyMem_Calloc((size_t)(blocks * size), sizeof(int32_t));
    if (!values) return PyErr_NoMemory();
    stapes_start_decoder(&coder, (const uint8_t *)stream, (size_t)length);
    if (!stapes_twostage_code(&coder, values, (size_t)blocks, (size_t)size))
        PyErr_SetString(PyExc_ValueError, coder.ended ? "its stream ends too soon" : "a value is out of range");
    else if (coder.size + 2 > coder.position) /* A decoder reads four bytes ahead; an encoder ends with two. */
        PyErr_SetString(PyExc_ValueError, "bytes follow its end");
    else
        result = PyBytes_FromStringAndSize((const char *)values, blocks * size * (Py_ssize_t)sizeof(int32_t));
    PyMem_Free(values);
    return result;
}

PyMethodDef stapes_twostage_methods[] = {
    {"twostage_encode", twostage_encode, METH_VARARGS, NULL},
    {"twostage_decode", twostage_decode, METH_VARARGS, NULL},
    {NULL, NULL, 0, NULL},
};
