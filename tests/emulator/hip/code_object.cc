// LLVM_OBJDUMP and LLVM_READELF are the commands that turn the code and its metadata into text.
#include "code_object.h"

#include <elf.h>

#include <algorithm>
#include <functional>
#include <span>

#include "memory.h"

namespace emulator {
namespace {

std::span<const u8> ElfFor(const u8 *bundle, const std::string &architecture) {
  constexpr std::string_view kMagic = "__CLANG_OFFLOAD_BUNDLE__";
  if (std::memcmp(bundle, kMagic.data(), kMagic.size())) Stop("the device code is compressed");
  std::string others;
  const u8 *entry = bundle + kMagic.size() + 8;
  for (u64 left = ReadAt<u64>(entry - 8); left--; entry += 24 + ReadAt<u64>(entry + 16)) {
    const std::string target(entry + 24, entry + 24 + ReadAt<u64>(entry + 16));
    if (!target.starts_with("hip")) continue;
    const size_t start = target.find("gfx");
    const std::string found = target.substr(start, target.find(':') - start);
    if (found == architecture) return {bundle + ReadAt<u64>(entry), ReadAt<u64>(entry + 8)};
    others += " " + found;
  }
  Stop("the launch is refused: there is no code for %s, only for%s", architecture.c_str(),
       others.c_str());
}

void ForEachLine(std::string command, int file, const std::function<void(std::string_view)> &use) {
  command += " /dev/fd/" + std::to_string(file);
  FILE *output = popen(command.c_str(), "r");
  char *line = nullptr;
  size_t room = 0;
  for (ssize_t size; output && (size = getline(&line, &room, output)) > 0;) {
    use({line, size_t(size - 1)});
  }
  std::free(line);
  if (!output || pclose(output)) Stop("this failed: %s", command.c_str());
}

template <class Row>
std::span<const Row> TableAt(const u8 *elf, u64 offset, u64 bytes) {
  return {reinterpret_cast<const Row *>(elf + offset), bytes / sizeof(Row)};
}

}  // namespace

CodeObject::CodeObject(const u8 *bundle, const std::string &architecture) {
  const std::span<const u8> elf = ElfFor(bundle, architecture);
  Load(elf.data());
  FILE *const copy = std::tmpfile();
  if (!copy || !std::fwrite(elf.data(), elf.size(), 1, copy) || std::fflush(copy)) {
    Stop("cannot write a temporary file");
  }
  Disassemble(fileno(copy));
  ReadMetadata(fileno(copy));
  std::fclose(copy);
}

void CodeObject::Load(const u8 *elf) {
  const auto header = ReadAt<Elf64_Ehdr>(elf);
  const auto sections =
      TableAt<Elf64_Shdr>(elf, header.e_shoff, header.e_shnum * sizeof(Elf64_Shdr));
  u64 size = 0;
  for (const Elf64_Shdr &one : sections) {
    if (one.sh_flags & SHF_ALLOC) size = std::max(size, one.sh_addr + one.sh_size);
  }
  base_ = Allocate(size);
  u8 *const image = static_cast<u8 *>(std::memset(DeviceBytes(base_, size), 0, size));
  std::span<const Elf64_Sym> symbols;
  std::span<const Elf64_Rela> relocations;
  for (const Elf64_Shdr &one : sections) {
    if (!(one.sh_flags & SHF_ALLOC) || one.sh_type == SHT_NOBITS) continue;
    std::memcpy(image + one.sh_addr, elf + one.sh_offset, one.sh_size);
    if (one.sh_type == SHT_RELA) relocations = TableAt<Elf64_Rela>(elf, one.sh_offset, one.sh_size);
    if (one.sh_type != SHT_DYNSYM) continue;
    const char *names = reinterpret_cast<const char *>(elf + sections[one.sh_link].sh_offset);
    symbols = TableAt<Elf64_Sym>(elf, one.sh_offset, one.sh_size);
    for (const Elf64_Sym &symbol : symbols) {
      symbols_[names + symbol.st_name] = base_ + symbol.st_value;
    }
  }
  for (const Elf64_Rela &one : relocations) {
    constexpr u32 kAbsolute64 = 3, kRelative64 = 13;
    const u32 kind = ELF64_R_TYPE(one.r_info);
    if (kind != kAbsolute64 && kind != kRelative64) Stop("unknown relocation %u", kind);
    const u64 value = base_ + symbols[ELF64_R_SYM(one.r_info)].st_value + one.r_addend;
    std::memcpy(image + one.r_offset, &value, sizeof value);
  }
}

// A line is "<tab>s_endpgm   // 000000001A2C: BF810000".
void CodeObject::Disassemble(int file) {
  ForEachLine(LLVM_OBJDUMP " --disassemble --disassemble-zeroes", file, [&](std::string_view line) {
    const size_t comment = line.find("//");
    if (!line.starts_with('\t') || comment == line.npos) return;
    Instruction &added = instructions_.emplace_back();
    added.run = DecodeAndRun;
    added.location = base_ + std::strtoull(&line[comment + 2], nullptr, 16);
    added.text = line.substr(1, line.find_last_not_of(' ', comment - 1));
  });
}

// It is printed as YAML, with each table's keys in alphabetical order.
void CodeObject::ReadMetadata(int file) {
  Kernel kernel;
  Argument argument;
  ForEachLine(LLVM_READELF " --notes", file, [&](std::string_view line) {
    const size_t dot = line.find('.'), colon = line.find(": ");
    if (colon == line.npos || dot > colon) return;
    const std::string_view key = line.substr(dot, colon - dot);
    const std::string value(line.substr(line.rfind(' ') + 1));
    if (key == ".offset") argument.offset = std::stoi(value);
    if (key == ".size") argument.size = std::stoi(value);
    if (key == ".value_kind") argument.kind = value, kernel.arguments.push_back(argument);
    if (key == ".max_flat_workgroup_size") kernel.most_threads = std::stoi(value);
    if (key == ".name") kernel.name = value;
    if (key != ".symbol") return;
    kernel.descriptor = ReadAt<Descriptor>(DeviceBytes(symbols_.at(value), sizeof(Descriptor)));
    kernel.entry = symbols_.at(value) + kernel.descriptor.entry_offset;
    kernels_[kernel.name] = kernel;
    kernel = {};
  });
}

const Instruction *CodeObject::At(u64 location) const {
  const auto found = std::ranges::lower_bound(instructions_, location, {}, &Instruction::location);
  if (found == instructions_.end() || found->location != location) {
    Stop("there is no instruction at %#lx", location);
  }
  return &*found;
}

}  // namespace emulator
