#include "binding.h"
#include "digest_model.h"

#include <string.h>

static PyObject *encode_digest(PyObject *module, PyObject *args) {
    const char *fields;
    Py_ssize_t length, size;
    stapes_digest digest;
    uint8_t body[STAPES_DIGEST_MAX_STREAM];
    (void)module;
    if (!PyArg_ParseTuple(args, "y#n", &fields, &length, &size)) return NULL;
    if ((size_t)length != sizeof digest || (size_t)size > sizeof body) {
        PyErr_SetString(PyExc_ValueError, "not a digest's fields and size");
        return NULL;
    }
    memcpy(&digest, fields, sizeof digest);
    size = (Py_ssize_t)stapes_digest_encode(&digest, body, (size_t)size);
    return PyBytes_FromStringAndSize((const char *)body, size);
}

static PyObject *decode_digest(PyObject *module, PyObject *args) {
    const char *body;
    Py_ssize_t size;
    int version;
    stapes_digest digest;
    (void)module;
    if (!PyArg_ParseTuple(args, "iy#", &version, &body, &size)) return NULL;
    if (!stapes_digest_decode(&digest, version, (const uint8_t *)body, (size_t)size)) Py_RETURN_NONE;
    return PyBytes_FromStringAndSize((const char *)&digest, sizeof digest);
}

PyMethodDef stapes_digest_methods[] = {
    {"encode_digest", encode_digest, METH_VARARGS, "A stapes_digest struct as a body of at most the given size."},
    {"decode_digest", decode_digest, METH_VARARGS, "A version's body as a stapes_digest struct, or None if it is invalid."},
    {NULL, NULL, 0, NULL},
};
