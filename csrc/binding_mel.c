#include "binding.h"

PyMethodDef stapes_mel_methods[] = {{NULL, NULL, 0, NULL}};
