// Computes the same expressions on the host and on the device, and prints those that differ. The
// compiler chooses the instructions, so this holds the emulator's table to what it expects of them.
#include <hip/hip_runtime.h>

#include <cmath>
#include <cstdint>
#include <cstdio>
#include <cstring>

#define BOTH __host__ __device__
#define CASE(...) take(#__VA_ARGS__, Bits(__VA_ARGS__))

using Half = _Float16;
template <class T>
using Pair = T __attribute__((ext_vector_type(2)));

constexpr int kInputs = 4096, kUniformInputs = 256, kMostCases = 512;

struct Input {
  uint64_t a, b, c;
};

template <class To, class From>
BOTH To As(From from) {
  To to{};
  __builtin_memcpy(&to, &from, sizeof to < sizeof from ? sizeof to : sizeof from);
  return to;
}

// The payloads of NaNs are not compared.
template <class T>
BOTH uint64_t Bits(T value) {
  return value != value ? 1 : As<uint64_t>(value);
}
template <class T>
BOTH uint64_t Bits(Pair<T> value) {
  return Bits(T(value.x)) + 3 * Bits(T(value.y));
}

template <class T>
BOTH T Least(T a, T b) {
  return a < b ? a : b;
}
template <class T>
BOTH T Most(T a, T b) {
  return a > b ? a : b;
}

template <class T, class Take>
BOTH void Integers(T a, T b, T c, Take &take) {
  constexpr int kLast = 8 * sizeof(T) - 1;
  CASE(T(a + b - c));
  CASE(T(uint64_t(a) * b + c));
  CASE(b && T(b + 1) ? T(a / b ^ a % b) : T(0));
  CASE(T(a / 7));
  CASE(T(a >> (b & kLast)));
  CASE(T((a << (b & kLast)) + c));
  CASE(T((a & b) | (~a & c)));
  CASE(T(~(a ^ b) & (c | a)));
  CASE(Most(Least(a, b), Least(Most(a, b), c)));
  CASE(Least(Least(a, b), c));
  CASE((a < b) + 2 * (a >= c) + 4 * (b == c) + 8 * (b > T(-100)));
  CASE(float(a));
  CASE(double(b));
  if constexpr (sizeof(T) > 1) {
    CASE(T(__builtin_elementwise_add_sat(a, b)));
    CASE(T(__builtin_elementwise_sub_sat(a, b)));
  }
}

template <class Take>
BOTH void Words(uint32_t a, uint32_t b, uint32_t c, Take &take) {
  CASE(a ? __builtin_clz(a) + 32 * __builtin_ctz(a) : 0);
  CASE(__builtin_popcount(a) + b);
  CASE(__builtin_bitreverse32(a));
  CASE(__builtin_bswap32(a));
  CASE(__builtin_rotateright32(a, b));
  CASE(a >> 5 & 0x7ff);
  CASE(int(a << 3) >> 20);
  CASE((a & 0xff00) | b >> 24 | (c & 0xff) << 16);
  CASE((a & 0xffffff) * uint64_t(b & 0xffffff));
  CASE((int(a << 8) >> 8) * int64_t(int(b << 8) >> 8));
  CASE(int8_t(a >> 8) * int16_t(b >> 16) + c);
  CASE(int64_t(int(a)) * int(b) + c);
  CASE(float(a >> 16 & 255));
  CASE(Most(a, b) - Least(a, b) + c);
  const auto x = As<Pair<short>>(a), y = As<Pair<short>>(b);
  CASE(x * y.yx - x.yy);
  CASE(__builtin_elementwise_max(x, y) >> (y & 15));
}

template <class T, class Take>
BOTH void Floats(T a, T b, T c, Take &take) {
  CASE(T(T(a * b) - c));
  CASE(T(-__builtin_elementwise_abs(a) + T(0.5)));
  CASE(T(b * T(100)));
  CASE(__builtin_elementwise_floor(a));
  CASE(__builtin_elementwise_ceil(a));
  CASE(__builtin_elementwise_trunc(a));
  CASE(T(rint(double(a))));
  CASE(T(__builtin_elementwise_sqrt(a)));
  CASE(a == a && b == b && a != b ? __builtin_elementwise_min(a, b) : T(0));
  CASE((a < b) + 2 * !(a >= c) + 4 * (b != c) + 8 * __builtin_isnormal(a) +
       16 * __builtin_isinf(b));
  CASE(a > -30000 && a < 30000 ? int(a) : 0);
  CASE(a > -1e18 && a < 1e18 ? int64_t(a) : 0);
  CASE(Half(float(a)));
  CASE(double(a));
  CASE(Pair<T>{a, b} * Pair<T>{c, -a});
  if constexpr (sizeof(T) > 2) {
    CASE(a / b);
    CASE(__builtin_elementwise_fma(a, b, -c));
    CASE(T(ldexp(a, As<int8_t>(b))));
  }
}

// Calls, tables of constants, and arrays that need scratch memory or indexed registers.
BOTH __noinline__ uint32_t Swapped(uint32_t *values, int at, uint32_t value) {
  static constexpr uint16_t kTable[] = {3, 1, 4, 1, 5, 9, 2, 60000};
  const uint32_t old = values[at];
  values[at] = value;
  return old * kTable[at % 8];
}

template <class Take>
BOTH void All(Input in, Take take) {
  Integers<uint8_t>(in.a, in.b, in.c, take);
  Integers<int16_t>(in.a, in.b, in.c, take);
  Integers<uint16_t>(in.a, in.b, in.c, take);
  Integers<int32_t>(in.a, in.b, in.c, take);
  Integers<uint32_t>(in.a, in.b, in.c, take);
  Integers<int64_t>(in.a, in.b, in.c, take);
  Integers<uint64_t>(in.a, in.b, in.c, take);
  Words(in.a, in.b, in.c, take);
  Floats(As<Half>(in.a >> 48), As<Half>(in.b >> 48), As<Half>(in.c >> 48), take);
  Floats(As<float>(in.a >> 32), As<float>(in.b >> 32), As<float>(in.c >> 32), take);
  Floats(As<double>(in.a), As<double>(in.b), As<double>(in.c), take);
  uint32_t values[40];
  for (int at = 0; at < 40; at++) values[at] = in.a >> at;
  CASE(Swapped(values, in.b % 40, in.c));
  CASE(values[in.c % 40]);
}

// With one input for a whole block, the compiler uses scalar instructions.
template <bool Uniform>
__global__ void __launch_bounds__(64) Compute(const Input *__restrict__ inputs, uint64_t *results) {
  const int number = Uniform ? blockIdx.x : blockIdx.x * 64 + threadIdx.x;
  results += number * kMostCases;
  All(inputs[number], [&](const char *, uint64_t bits) { *results++ = bits; });
}

// AMD's device library sums a wave with DPP.
extern "C" __device__ uint32_t __ockl_wfred_add_u32(uint32_t),
    __ockl_wfscan_add_u32(uint32_t, bool);

__global__ void Cooperate(const Input *inputs, uint64_t *wrong) {
  __shared__ uint32_t shared[4];
  const auto value_of = [&](int lane) { return uint32_t(inputs[lane].a); };
  const int lane = threadIdx.x;
  uint32_t sum = 0, before = 0, most = 0, least = ~0u;
  uint64_t odd = 0;
  for (int other = 0; other < 64; other++) {
    const uint32_t value = value_of(other);
    sum += value, before += other < lane ? value : 0, odd |= uint64_t(value & 1) << other;
    most = Most(most, value), least = Least(least, value);
  }
  const uint32_t own = value_of(lane);
  shared[0] = shared[1] = shared[2] = 0, shared[3] = ~0u;
  __syncthreads();
  const uint32_t won = atomicCAS(shared, 0, lane + 1) == 0;
  atomicAdd(shared + 1, own), atomicMax(shared + 2, own), atomicMin(shared + 3, own);
  __syncthreads();
  const bool right[] = {__ockl_wfred_add_u32(own) == sum,
                        __ockl_wfscan_add_u32(own, false) == before,
                        __shfl_xor(own, 21) == value_of(lane ^ 21),
                        __ballot(own & 1) == odd,
                        __ballot(won) == 1ull << (shared[0] - 1),
                        shared[1] == sum && shared[2] == most && shared[3] == least};
  for (int check = 0; check < 6; check++) atomicOr(wrong, uint64_t(!right[check]) << check);
}

// Random bits, often with the long runs of zeros or ones that make small and special numbers.
uint64_t Draw() {
  static uint64_t state = 1;
  const auto next = [] { return state ^= state << 13, state ^= state >> 7, state ^= state << 17; };
  const uint64_t bits = next(), how = next(), run = ~0ull >> how % 64;
  const uint64_t shaped[] = {bits,
                             bits,
                             bits & run,
                             bits | ~run,
                             bits & ~run,
                             bits >> 8 | 0x43ull << 56,
                             (bits & run) ^ 0x7ffull << 52,
                             (bits >> 6) | 0xbcull << 56};
  return shaped[how >> 61];
}

int main() {
  Input *inputs;
  uint64_t *results;
  if (hipHostMalloc(&inputs, kInputs * sizeof(Input))) return 2;
  if (hipHostMalloc(&results, kInputs * kMostCases * sizeof(uint64_t))) return 2;
  for (int number = 0; number < kInputs; number++) inputs[number] = {Draw(), Draw(), Draw()};
  int compared = 0;
  for (const int count : {kInputs, kUniformInputs}) {
    if (count == kInputs) Compute<false><<<count / 64, 64>>>(inputs, results);
    if (count != kInputs) Compute<true><<<count, 64>>>(inputs, results);
    if (hipDeviceSynchronize()) return 2;
    bool told[kMostCases] = {};
    for (int number = 0; number < count; number++) {
      const Input in = inputs[number];
      int at = 0;
      All(in, [&](const char *text, uint64_t expected) {
        const uint64_t found = results[number * kMostCases + at];
        if (found != expected && !told[at]) {
          std::printf("case %d, %s of %lx %lx %lx: %lx, not %lx\n", at, text, in.a, in.b, in.c,
                      found, expected);
          told[at] = true;
        }
        at++, compared++;
      });
    }
  }
  *results = 0;
  Cooperate<<<1, 64>>>(inputs, results);
  if (hipDeviceSynchronize()) return 2;
  if (*results) std::printf("the checks across lanes with these bits failed: %lx\n", *results);
  std::printf("compared %d\n", compared);
}
