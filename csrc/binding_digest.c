#include "binding.h"

PyMethodDef stapes_digest_methods[] = {{NULL, NULL, 0, NULL}};
