#pragma once
#define HAS_HALF_ATOMICS 0
#define HAS_FLOAT_ATOMICS 1
