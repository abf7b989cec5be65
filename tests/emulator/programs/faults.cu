// Usage: faults FAULT NUMBER. The number decides whether a kernel or its launch goes too far.
#include <hip/hip_runtime.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>

__global__ void Global(int *values, int at) { values[0] = values[at + int(threadIdx.x)]; }
__global__ void Scalar(int *values, int at) { values[0] = values[at]; }

__global__ void Lds(int *values, int at) {
  __shared__ volatile int shared[16];
  values[0] = shared[at];
}

__global__ void Scratch(int *values, int at) {
  volatile int own[16];
  values[0] = own[at];
}

__global__ void Register(int *values, int) {
  asm volatile("v_mov_b32 %0, v7" : "=v"(*values) : : "v7");
}

__global__ void Unknown(int *, int number) {
  if (number == 1) asm volatile("s_sendmsghalt 1");
  if (number == 2) asm volatile("v_mad_u32_u24 v0, v0, v0, v0 clamp" : : : "v0");
}

__global__ void __launch_bounds__(128) Bounded(int *, int) {}

// Each wave of each block appends its number.
__global__ void Order(int *values, int) {
  if (threadIdx.x % 64 == 0) values[1 + atomicAdd(values, 1)] = 4 * blockIdx.x + threadIdx.x / 64;
}

int main(int, char **arguments) {
  const auto is = [&](const char *fault) { return !std::strcmp(arguments[1], fault); };
  const int number = std::atoi(arguments[2]);
  int *values, found[16] = {};
  if (hipMalloc(&values, sizeof found)) return 2;
  if (is("global")) Global<<<1, 1>>>(values, number);
  if (is("scalar")) Scalar<<<1, 1>>>(values, number);
  if (is("lds")) Lds<<<1, 1>>>(values, number);
  if (is("scratch")) Scratch<<<1, 1>>>(values, number);
  if (is("register")) Register<<<1, 1>>>(values, number);
  if (is("unknown")) Unknown<<<1, 1>>>(values, number);
  if (is("host")) Global<<<1, 1>>>(found, 1);
  if (is("freed") && !hipFree(values)) Global<<<1, 1>>>(values, 1);
  if (is("block")) Scalar<<<1, number>>>(values, 1);
  if (is("bounds")) Bounded<<<1, number>>>(values, 1);
  if (is("grid")) Scalar<<<number, 1024>>>(values, 1);
  if (is("lds-size")) Lds<<<1, 1, number>>>(values, 1);
  if (is("order") && !hipMemsetAsync(values, 0, 4)) Order<<<3, 256>>>(values, 0);
  if (hipMemcpy(found, values, is("copy") ? number : sizeof found, hipMemcpyDeviceToHost)) return 2;
  for (const int value : found) std::printf("%x ", value);
}
