#include "binding.h"

static struct PyModuleDef definition = {
    PyModuleDef_HEAD_INIT, "_entropy", "The range coder and its context models.", 0, NULL, NULL, NULL, NULL, NULL,
};

PyMODINIT_FUNC PyInit__entropy(void) {
    PyObject *module = PyModule_Create(&definition);
    if (module && (PyModule_AddFunctions(module, stapes_digest_methods) < 0 ||
                   PyModule_AddFunctions(module, stapes_mel_methods) < 0 ||
                   PyModule_AddFunctions(module, stapes_twostage_methods) < 0))
        Py_CLEAR(module);
    return module;
}
