// What the plugin and the module share. One translation unit compiles in half the time of several.
#include "definition.cc"
#include "gpu.cc"
#include "instance.cc"
#include "json.cc"
#include "running.cc"
