/* The functions of the Python module. Only the binding*.c files know about Python. */
#ifndef STAPES_BINDING_H
#define STAPES_BINDING_H

#define PY_SSIZE_T_CLEAN
#include <Python.h>

extern PyMethodDef stapes_digest_methods[];
extern PyMethodDef stapes_mel_methods[];
extern PyMethodDef stapes_twostage_methods[];

#endif
