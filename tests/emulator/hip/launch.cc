// What the hardware checks and sets up for a launch, and the order in which blocks and waves run.
#include "launch.h"

#include <cxxabi.h>

#include <algorithm>
#include <cstdarg>
#include <random>

#include "memory.h"
#include "wave.h"

namespace emulator {
namespace {

const Kernel *running_kernel = nullptr;
const Instruction *running_instruction = nullptr;

u64 Product(std::array<u32, 3> sides) { return u64{sides[0]} * sides[1] * sides[2]; }

// The orders differ from block to block, and are the same in every run with the same seed.
u64 RandomBelow(u64 limit) {
  static const char *const seed = std::getenv("HIP_EMULATOR_SEED");
  static std::mt19937_64 random(seed ? std::atoll(seed) : 0);
  return random() % limit;
}

void Check(const Launch &launch) {
  const Descriptor &descriptor = launch.kernel.descriptor;
  const u64 threads = Product(launch.block), lds = descriptor.lds_bytes + launch.dynamic_lds_bytes;
  if (!threads || !Product(launch.grid)) Stop("the launch is refused: it has no threads");
  if (threads > launch.kernel.most_threads) {
    Stop("the launch is refused: a block has %lu threads, and the kernel allows %u", threads,
         launch.kernel.most_threads);
  }
  for (int axis = 0; axis < 3; axis++) {
    if (u64{launch.grid[axis]} * launch.block[axis] >> 32) {
      Stop("the launch is refused: the grid has 2^32 threads or more along %c", 'x' + axis);
    }
  }
  if (lds > launch.most_lds_bytes) {
    Stop("the launch is refused: a block needs %lu bytes of LDS, and the GPU has %lu", lds,
         launch.most_lds_bytes);
  }
  if ((descriptor.resources1 >> 12 & 0xff) != 0xf0) {
    Stop("only rounding to the nearest, with subnormal numbers, is emulated");
  }
  if (descriptor.preloaded_arguments) Stop("preloaded arguments are not emulated");
}

u64 UploadArguments(const Launch &launch) {
  const u32 size = (launch.kernel.descriptor.argument_bytes + 15) / 16 * 16;
  const u64 address = Allocate(size);
  void **given = launch.arguments;
  for (const auto &[offset, bytes, kind] : launch.kernel.arguments) {
    u64 hidden = 0;
    if (kind.starts_with("hidden_block_count_")) hidden = launch.grid[kind.back() - 'x'];
    if (kind.starts_with("hidden_group_size_")) hidden = launch.block[kind.back() - 'x'];
    if (kind == "hidden_grid_dims") hidden = 3;
    if (kind == "hidden_dynamic_lds_size") hidden = launch.dynamic_lds_bytes;
    const void *value = kind.starts_with("hidden_") ? &hidden : *given++;
    std::memcpy(DeviceBytes(address + offset, bytes), value, bytes);
  }
  return address;
}

// The part of HSA's dispatch packet that holds the sizes.
u64 UploadPacket(const Launch &launch) {
  const auto &[x, y, z] = launch.block;
  const u32 words[] = {3 << 16,           x | y << 16, z, x * launch.grid[0], y * launch.grid[1],
                       z * launch.grid[2]};
  const u64 address = Allocate(64);
  std::memcpy(DeviceBytes(address, sizeof words), words, sizeof words);
  return address;
}

// The registers that the descriptor asks for get their values, and all others get poison.
void Start(Wave &wave, const Launch &launch, u64 block, u32 first_thread, u64 packet,
           u64 arguments) {
  const Descriptor &descriptor = launch.kernel.descriptor;
  const u32 registers = std::min(8 * ((descriptor.resources1 & 63) + 1), 256u);
  std::memset(wave.s, kPoison, sizeof wave.s);
  std::memset(wave.v, kPoison, registers * sizeof wave.v[0]);
  std::memset(wave.v + kFirstAgpr, kPoison, registers * sizeof wave.v[0]);
  wave.scratch.assign(kLanes * descriptor.scratch_bytes, kPoison);
  wave.code = &launch.code;
  wave.next = launch.code.At(launch.kernel.entry);
  wave.state = Wave::kRunning;
  wave.indexes_registers = false;

  int next = descriptor.properties & 1 ? 4 : 0;  // The scratch buffer's description comes first.
  if (descriptor.properties & 2) wave.SetPair(next, packet), next += 2;
  if (descriptor.properties & 4) next += 2;  // the queue's address
  if (descriptor.properties & 8) wave.SetPair(next, arguments);
  next = descriptor.resources2 >> 1 & 31;
  for (int axis = 0; axis < 3; block /= launch.grid[axis++]) {
    if (descriptor.resources2 >> (7 + axis) & 1) wave.s[next++] = block % launch.grid[axis];
  }

  const auto &[x, y, z] = launch.block;
  const u32 lanes = std::min<u32>(x * y * z - first_thread, kLanes);
  wave.SetPair(kExec, ~0ull >> (kLanes - lanes));
  for (u32 lane = 0, thread = first_thread; lane < lanes; lane++, thread++) {
    wave.v[0][lane] = thread % x | thread / x % y << 10 | thread / x / y << 20;
  }
}

// In most blocks a wave runs as far ahead of the others as it can, which shows a missing barrier.
// In the rest the waves take short turns, which interrupts whatever should have been atomic.
void RunBlock(std::vector<Wave> &waves) {
  const u64 longest_turn = RandomBelow(4) ? 1 << 20 : 64;
  std::vector<Wave *> ready;
  do {
    while (!ready.empty()) {
      std::swap(ready[RandomBelow(ready.size())], ready.back());
      Wave &wave = *ready.back();
      for (u64 left = 1 + RandomBelow(longest_turn); left && wave.state == Wave::kRunning; left--) {
        running_instruction = wave.next++;
        running_instruction->run(wave, *running_instruction);
      }
      if (wave.state != Wave::kRunning) ready.pop_back();
    }
    for (Wave &wave : waves) {  // A barrier does not wait for waves that have ended.
      if (wave.state != Wave::kEnded) wave.state = Wave::kRunning, ready.push_back(&wave);
    }
  } while (!ready.empty());
}

}  // namespace

void RunKernel(const Launch &launch) {
  running_kernel = &launch.kernel;
  Check(launch);
  const u64 packet = UploadPacket(launch), arguments = UploadArguments(launch);
  std::vector<u64> blocks(Product(launch.grid));
  for (u64 block = 0; block < blocks.size(); block++) {
    blocks[block] = block;
    std::swap(blocks[block], blocks[RandomBelow(block + 1)]);
  }
  static auto &waves = *new std::vector<Wave>;
  waves.resize((Product(launch.block) + kLanes - 1) / kLanes);
  std::vector<u8> lds;
  for (const u64 block : blocks) {
    lds.assign(launch.kernel.descriptor.lds_bytes + launch.dynamic_lds_bytes, kPoison);
    for (size_t number = 0; number < waves.size(); number++) {
      waves[number].lds = &lds;
      Start(waves[number], launch, block, number * kLanes, packet, arguments);
    }
    RunBlock(waves);
  }
  Free(packet), Free(arguments);
  running_kernel = nullptr, running_instruction = nullptr;
}

void Stop(const char *format, ...) {
  va_list values;
  va_start(values, format);
  std::fputs("HIP emulator: ", stderr);
  std::vfprintf(stderr, format, values);
  if (running_instruction) std::fprintf(stderr, "\n  at %s", running_instruction->text.c_str());
  if (running_kernel) {
    const char *name = running_kernel->name.c_str();
    const char *plain = abi::__cxa_demangle(name, nullptr, nullptr, nullptr);
    std::fprintf(stderr, "\n  in %s", plain ? plain : name);
  }
  std::fputs("\n", stderr);
  std::abort();
}

}  // namespace emulator
