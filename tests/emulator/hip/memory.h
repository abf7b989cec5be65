// The device's memory. Its addresses mean nothing to the host, so host code that follows one
// crashes, as it would beside a real GPU. No address is handed out twice.
#pragma once

#include "basics.h"

namespace emulator {

// The upper halves of the flat addresses that lead to a block's LDS and to a lane's scratch.
constexpr u32 kSharedAperture = 0x10000, kPrivateAperture = 0x20000;

// The address of poisoned memory, or 0 if there is not that much.
u64 Allocate(u64 size);
void Free(u64 address);

// Pinned memory is the host's, and the device reaches it at the same address.
void *AllocatePinned(u64 size);
void FreePinned(void *bytes);

// Where the host keeps these bytes, which must lie within one allocation. The last `spare` of them,
// at most 64, may lie in the poison that follows it.
u8 *DeviceBytes(u64 address, u64 size, u64 spare = 0);

bool IsOnDevice(u64 address);

}  // namespace emulator
