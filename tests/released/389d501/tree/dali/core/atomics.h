#pragma once
#define HAS_HALF_ATOMICS 1
#define HAS_FLOAT_ATOMICS 1
