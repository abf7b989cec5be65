"""Ask NVIDIA's driver library, and print the answer as JSON. No CUDA context is created.

This runs as a script in a child process, so that a hung or crashing driver affects nothing else.
"""

import ctypes
import json
import os
import sys

COMPUTE_CAPABILITY_MAJOR = 75
COMPUTE_CAPABILITY_MINOR = 76
NAME_SIZE = 96


class DriverError(Exception):
    """Its argument is the status that the driver returned."""


def call(library: ctypes.CDLL, function: str, *arguments: object) -> None:
    if status := getattr(library, function)(*arguments):
        raise DriverError(status)


def integer(library: ctypes.CDLL, function: str, *arguments: object) -> int:
    value = ctypes.c_int()
    call(library, function, ctypes.byref(value), *arguments)
    return value.value


def ask_libcuda(answer: dict[str, object]) -> None:
    cuda = ctypes.CDLL("libcuda.so.1")
    answer["cuda"] = integer(cuda, "cuDriverGetVersion")
    call(cuda, "cuInit", 0)
    gpus = []
    for index in range(integer(cuda, "cuDeviceGetCount")):
        device = integer(cuda, "cuDeviceGet", index)
        name = ctypes.create_string_buffer(NAME_SIZE)
        call(cuda, "cuDeviceGetName", name, NAME_SIZE, device)
        major = integer(cuda, "cuDeviceGetAttribute", COMPUTE_CAPABILITY_MAJOR, device)
        minor = integer(cuda, "cuDeviceGetAttribute", COMPUTE_CAPABILITY_MINOR, device)
        gpus.append([name.value.decode(errors="replace"), major * 10 + minor])
    answer["gpus"] = gpus


def ask_nvml(answer: dict[str, object]) -> None:
    nvml = ctypes.CDLL("libnvidia-ml.so.1")

    def text(function: str, *device: object) -> str:
        buffer = ctypes.create_string_buffer(NAME_SIZE)
        call(nvml, function, *device, buffer, NAME_SIZE)
        return buffer.value.decode(errors="replace")

    call(nvml, "nvmlInit_v2")
    answer["driver"] = text("nvmlSystemGetDriverVersion")
    answer["cuda"] = integer(nvml, "nvmlSystemGetCudaDriverVersion_v2")
    gpus = []
    for index in range(integer(nvml, "nvmlDeviceGetCount_v2")):
        device, major, minor = ctypes.c_void_p(), ctypes.c_int(), ctypes.c_int()
        call(nvml, "nvmlDeviceGetHandleByIndex_v2", index, ctypes.byref(device))
        capability = (ctypes.byref(major), ctypes.byref(minor))
        call(nvml, "nvmlDeviceGetCudaComputeCapability", device, *capability)
        arch = major.value * 10 + minor.value
        gpus.append([text("nvmlDeviceGetName", device), arch, text("nvmlDeviceGetUUID", device)])
    answer["gpus"] = gpus


def main(library: str) -> None:
    answer: dict[str, object] = {}
    try:
        {"libcuda": ask_libcuda, "NVML": ask_nvml}[library](answer)
    except DriverError as error:
        answer["status"] = error.args[0]
    except (OSError, AttributeError):
        answer["absent"] = True
    print(f"\n{json.dumps(answer)}", flush=True)
    os._exit(0)  # The driver's own shutdown is slow, and can hang too.


if __name__ == "__main__":
    main(sys.argv[1])
