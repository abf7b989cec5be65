#include "memory.h"

#include <map>
#include <vector>

namespace emulator {
namespace {

// Each allocation starts in the middle of a range of its own, so no overrun reaches another.
constexpr u64 kFirstRange = 1ull << 60, kRange = 1ull << 36, kLargest = 1ull << 32;

struct Allocation {
  u8 *bytes;
  u64 size;
};

auto &allocations = *new std::vector<Allocation>;  // Arrays are still freed while Python exits.

auto &pinned = *new std::map<u64, Allocation, std::greater<>>;

u64 NumberOf(u64 address) { return (address - kFirstRange) / kRange; }
i64 OffsetOf(u64 address) { return address % kRange - kRange / 2; }

u8 *Poisoned(u64 size) {
  void *bytes = size <= kLargest ? std::malloc(size + 64) : nullptr;
  return static_cast<u8 *>(bytes ? std::memset(bytes, kPoison, size + 64) : nullptr);
}

u8 *Within(const Allocation &allocation, i64 offset, u64 size, u64 spare) {
  if (offset < 0 || size > kLargest || offset + size > allocation.size + spare) {
    Stop("out of bounds: %lu bytes at offset %ld of an allocation of %lu", size, offset,
         allocation.size);
  }
  return allocation.bytes + offset;
}

}  // namespace

u64 Allocate(u64 size) {
  u8 *const bytes = Poisoned(size);
  if (!bytes) return 0;
  allocations.push_back({bytes, size});
  return kFirstRange + allocations.size() * kRange - kRange / 2;
}

void Free(u64 address) {
  if (OffsetOf(address)) Stop("%#lx is freed, but no allocation starts there", address);
  std::free(DeviceBytes(address, 0));
  allocations[NumberOf(address)] = {};
}

void *AllocatePinned(u64 size) {
  u8 *const bytes = Poisoned(size);
  if (bytes) pinned[As<u64>(bytes)] = {bytes, size};
  return bytes;
}

void FreePinned(void *bytes) {
  if (!pinned.erase(As<u64>(bytes))) Stop("%p is freed, but it is not pinned memory", bytes);
  std::free(bytes);
}

bool IsOnDevice(u64 address) { return NumberOf(address) < allocations.size(); }

u8 *DeviceBytes(u64 address, u64 size, u64 spare) {
  if (IsOnDevice(address)) {
    const Allocation &allocation = allocations[NumberOf(address)];
    if (!allocation.bytes) Stop("%#lx is in memory that was freed", address);
    return Within(allocation, OffsetOf(address), size, spare);
  }
  const auto below = pinned.lower_bound(address);
  if (below == pinned.end() || address > below->first + below->second.size) {
    Stop("%#lx is not an address that the device can reach", address);
  }
  return Within(below->second, address - below->first, size, spare);
}

}  // namespace emulator
