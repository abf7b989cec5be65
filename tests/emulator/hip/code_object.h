// The machine code that a library holds for one architecture, loaded on the device.
#pragma once

#include <map>
#include <string_view>

#include "instruction.h"

namespace emulator {

struct Argument {
  u32 offset, size;
  std::string kind;
};

// The kernel descriptor, as LLVM's "User Guide for AMDGPU Backend" lays it out.
struct Descriptor {
  u32 lds_bytes, scratch_bytes, argument_bytes, reserved;
  i64 entry_offset;
  u32 more_reserved[5];
  u32 resources3, resources1, resources2;
  u16 properties, preloaded_arguments;
};

struct Kernel {
  std::string name;
  Descriptor descriptor;
  u64 entry;
  std::vector<Argument> arguments;
  u32 most_threads;
};

class CodeObject {
 public:
  // `bundle` is what clang's offload bundler wrote.
  CodeObject(const u8 *bundle, const std::string &architecture);

  const Kernel &Named(const std::string &name) const { return kernels_.at(name); }
  const Instruction *At(u64 location) const;

 private:
  void Load(const u8 *elf);
  void Disassemble(int file);
  void ReadMetadata(int file);

  u64 base_;
  std::map<std::string, u64> symbols_;
  std::map<std::string, Kernel> kernels_;
  std::vector<Instruction> instructions_;
};

}  // namespace emulator
