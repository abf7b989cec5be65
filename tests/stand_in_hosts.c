// The part of libcuda and NVML that describes a host, with its answers taken from the environment.
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static int start(const char *variable) {
  const char *how = getenv(variable);
  if (strcmp(how, "hang") == 0) sleep(600);
  if (strcmp(how, "crash") == 0) raise(SIGSEGV);
  return atoi(how);
}

// STAND_IN_GPUS has four characters for each GPU's compute capability.
static int count(void) { return strlen(getenv("STAND_IN_GPUS")) / 4; }
static int capability(intptr_t gpu) { return atoi(getenv("STAND_IN_GPUS") + 4 * gpu); }

static int give(int *target, int value) {
  *target = value;
  return 0;
}

static int describe(char *text, int size, const char *format, int number) {
  return snprintf(text, size, format, number) < 0;
}

// Like the real driver, it counts no GPUs until it has started.
static int cuda_status = 3;  // CUDA_ERROR_NOT_INITIALIZED

int cuInit(unsigned flags) { return cuda_status = start("STAND_IN_LIBCUDA"); }
int cuDriverGetVersion(int *version) { return give(version, atoi(getenv("STAND_IN_CUDA"))); }
int cuDeviceGetCount(int *gpus) { return cuda_status ? cuda_status : give(gpus, count()); }
int cuDeviceGet(int *gpu, int index) { return give(gpu, index); }
int cuDeviceGetName(char *name, int size, int gpu) { return describe(name, size, "Card %d", gpu); }
int cuDeviceGetAttribute(int *value, int attribute, int gpu) {
  return give(value, attribute == 75 ? capability(gpu) / 10 : capability(gpu) % 10);
}

int nvmlInit_v2(void) { return start("STAND_IN_NVML"); }
int nvmlSystemGetCudaDriverVersion_v2(int *version) { return cuDriverGetVersion(version); }
int nvmlSystemGetDriverVersion(char *text, int size) {
  return snprintf(text, size, "%s", getenv("STAND_IN_DRIVER")) < 0;
}
int nvmlDeviceGetCount_v2(int *gpus) { return give(gpus, count()); }
int nvmlDeviceGetHandleByIndex_v2(int index, intptr_t *gpu) {
  *gpu = index;
  return 0;
}
int nvmlDeviceGetName(intptr_t gpu, char *name, int size) {
  return cuDeviceGetName(name, size, gpu);
}
int nvmlDeviceGetUUID(intptr_t gpu, char *uuid, int size) {
  return describe(uuid, size, "GPU-%dabc-def", gpu);
}
int nvmlDeviceGetCudaComputeCapability(intptr_t gpu, int *major, int *minor) {
  return give(major, capability(gpu) / 10) + give(minor, capability(gpu) % 10);
}
