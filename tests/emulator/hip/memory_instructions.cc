// Loads, stores and atomics in global memory, LDS and scratch, each checked against its bounds.
#include <cmath>

#include "memory.h"
#include "table.h"

namespace emulator {
namespace {

u8 *Within(u8 *memory, u64 size, const char *name, u32 offset, u32 bytes) {
  if (u64{offset} + bytes > size) {
    Stop("out of bounds: %u bytes at offset %d of %s, which has %lu", bytes, offset, name, size);
  }
  return memory + offset;
}

// `which` is the first or the second access of ds_read2 or ds_write2.
u8 *Locate(Wave &wave, In in, int lane, int which = 0) {
  const Definition &definition = *in.definition;
  Space space = definition.space;
  // A buffer's scalar offset counts the bytes of the whole wave.
  const u64 base = space == Space::kBuffer ? wave.Get(in.base) / kLanes : wave.Get(in.base);
  const u64 address = base + wave.Get(in.address, lane) + in.offsets[which];
  if (space == Space::kFlat) {
    space = address >> 32 == kSharedAperture    ? Space::kLds
            : address >> 32 == kPrivateAperture ? Space::kScratch
                                                : Space::kGlobal;
  }
  if (space == Space::kGlobal) return DeviceBytes(address, definition.bytes);
  if (space == Space::kLds) {
    return Within(wave.lds->data(), wave.lds->size(), "LDS", address, definition.bytes);
  }
  const u64 size = wave.scratch.size() / kLanes;
  return Within(wave.scratch.data() + lane * size, size, "scratch", address, definition.bytes);
}

void Load(Wave &wave, In in) {
  const Definition &definition = *in.definition;
  wave.ForActiveLanes([&](int lane) {
    const u8 *const first = Locate(wave, in, lane);
    const u8 *const second = definition.stride ? Locate(wave, in, lane, 1) : nullptr;
    const u32 words = definition.bytes / 4, index = in.result.index;
    for (u32 word = 0; word < words; word++) {
      wave.v[index + word][lane] = ReadAt<u32>(first + 4 * word);
      if (second) wave.v[index + words + word][lane] = ReadAt<u32>(second + 4 * word);
    }
    if (words) return;
    u32 value = definition.bytes == 1 ? *first : ReadAt<u16>(first);
    if (definition.result.kind == Type::kSigned) value = Field<i32>(value, 0, 8 * definition.bytes);
    // The d16 forms keep the other half, except on GPUs with ECC, as all three of these are.
    if (definition.result.bits == 16)
      value = u16(value) << (definition.traits & kHighHalf ? 16 : 0);
    wave.v[index][lane] = value;
  });
}

void Store(Wave &wave, In in) {
  const Definition &definition = *in.definition;
  wave.ForActiveLanes([&](int lane) {
    for (int which = 0; which < in.source_count; which++) {
      u8 *const bytes = Locate(wave, in, lane, which);
      const u32 index = in.sources[which].index;
      const u16 half = wave.v[index][lane] >> (definition.traits & kHighHalf ? 16 : 0);
      if (definition.bytes == 1) *bytes = half;
      if (definition.bytes == 2) std::memcpy(bytes, &half, 2);
      for (u32 word = 0; word < definition.bytes / 4; word++) {
        std::memcpy(bytes + 4 * word, &wave.v[index + word][lane], 4);
      }
    }
  });
}

void ChangeAtomically(Wave &wave, In in) {
  const u32 size = in.definition->bytes;
  Operand data = in.sources[0], second = in.sources[1];
  // Outside LDS, the value to compare with follows the data. In LDS, it is the first operand.
  if (in.source_count == 1)
    second = data, second.index += size / 4;
  else
    std::swap(data, second);
  wave.ForActiveLanes([&](int lane) {
    u8 *const bytes = Locate(wave, in, lane);
    if ((wave.Get(in.base) + wave.Get(in.address, lane) + in.offsets[0]) % size) {
      Stop("the address of an atomic is not a multiple of %u", size);
    }
    const u64 old = size == 4 ? ReadAt<u32>(bytes) : ReadAt<u64>(bytes);
    const u64 changed = in.definition->atomic(old, wave.Get(data, lane), wave.Get(second, lane));
    std::memcpy(bytes, &changed, size);
    if (in.result.kind == Operand::kOff) return;
    wave.v[in.result.index][lane] = old;
    if (size == 8) wave.v[in.result.index + 1][lane] = old >> 32;
  });
}

// It moves values between lanes, and touches no memory. An inactive lane gives 0.
template <bool Backwards>
void Permute(Wave &wave, In in) {
  u32 moved[kLanes] = {};
  wave.ForActiveLanes([&](int lane) {
    const u32 other = u32(wave.Get(in.address, lane) + in.offsets[0]) / 4 % kLanes;
    const int from = Backwards ? other : lane, to = Backwards ? lane : other;
    if (wave.exec() >> from & 1) moved[to] = wave.Get(in.sources[0], from);
  });
  wave.ForActiveLanes([&](int lane) { wave.v[in.result.index][lane] = moved[lane]; });
}

Definition &AddAccess(Table &t, const std::string &name, Space space, u32 bytes, Run run,
                      Type result, std::initializer_list<Type> sources, u32 traits = 0) {
  Definition &added = t.Add(name, run, result, sources, traits);
  added.space = space, added.bytes = bytes;
  return added;
}

// An access has one name for LDS, and another for all other memory.
struct Access {
  const char *name, *in_lds;
  u32 bytes;
  Type type = k32;
  u32 traits = 0;
};

constexpr Access kLoads[] = {
    {"ubyte", "u8", 1},
    {"sbyte", "i8", 1, kTypeOf<i32>},
    {"ushort", "u16", 2},
    {"sshort", "i16", 2, kTypeOf<i32>},
    {"dword", "b32", 4},
    {"dwordx2", "b64", 8},
    {"dwordx3", "b96", 12},
    {"dwordx4", "b128", 16},
    {"ubyte_d16", "u8_d16", 1, kTypeOf<u16>},
    {"sbyte_d16", "i8_d16", 1, kTypeOf<i16>},
    {"short_d16", "u16_d16", 2, kTypeOf<u16>},
    {"ubyte_d16_hi", "u8_d16_hi", 1, kTypeOf<u16>, kHighHalf},
    {"sbyte_d16_hi", "i8_d16_hi", 1, kTypeOf<i16>, kHighHalf},
    {"short_d16_hi", "u16_d16_hi", 2, kTypeOf<u16>, kHighHalf},
};

constexpr Access kStores[] = {
    {"byte", "b8", 1},
    {"short", "b16", 2},
    {"dword", "b32", 4},
    {"dwordx2", "b64", 8},
    {"dwordx3", "b96", 12},
    {"dwordx4", "b128", 16},
    {"byte_d16_hi", "b8_d16_hi", 1, k32, kHighHalf},
    {"short_d16_hi", "b16_d16_hi", 2, k32, kHighHalf},
};

// The compiler uses buffer instructions only for gfx90a's scratch.
const std::pair<std::string, Space> kSpaces[] = {{"flat", Space::kFlat},
                                                 {"global", Space::kGlobal},
                                                 {"scratch", Space::kScratch},
                                                 {"buffer", Space::kBuffer}};

// `in_lds` and `lds_type` are the two parts of the name for LDS, as in ds_min_rtn_i32.
void AddAtomic(Table &t, const std::string &name, const std::string &in_lds,
               const std::string &lds_type, Type type, u64 (*change)(u64, u64, u64)) {
  const u32 bytes = type.bits / 8;
  for (const auto &[prefix, space] : {kSpaces[0], kSpaces[1]}) {
    AddAccess(t, prefix + "_atomic_" + name, space, bytes, ChangeAtomically, type, {type}).atomic =
        change;
  }
  for (const std::string returns : {"_", "_rtn_"}) {
    Definition &added = AddAccess(t, "ds_" + in_lds + returns + lds_type, Space::kLds, bytes,
                                  ChangeAtomically, type, {type});
    added.atomic = change;
    if (in_lds == "cmpst") added.sources.push_back(type);
  }
}

template <class U, class F>
void AddAtomics(Table &t, const std::string &x2, const std::string &n) {
  using I = std::make_signed_t<U>;
  const auto add = [&](const std::string &name, const char *in_lds, const char *kind,
                       u64 (*change)(u64, u64, u64)) {
    AddAtomic(t, name + (*kind == 'f' ? "_f" + n : x2), in_lds, kind + n, kTypeOf<U>, change);
  };
  add("swap", "wrxchg", "b", [](u64, u64 a, u64) { return a; });
  add("cmpswap", "cmpst", "b", [](u64 old, u64 a, u64 b) { return old == b ? a : old; });
  add("add", "add", "u", [](u64 old, u64 a, u64) { return old + a; });
  add("sub", "sub", "u", [](u64 old, u64 a, u64) { return old - a; });
  add("and", "and", "b", [](u64 old, u64 a, u64) { return old & a; });
  add("or", "or", "b", [](u64 old, u64 a, u64) { return old | a; });
  add("xor", "xor", "b", [](u64 old, u64 a, u64) { return old ^ a; });
  add("umin", "min", "u", [](u64 old, u64 a, u64) { return a < old ? a : old; });
  add("umax", "max", "u", [](u64 old, u64 a, u64) { return a > old ? a : old; });
  add("smin", "min", "i", [](u64 old, u64 a, u64) { return I(a) < I(old) ? a : old; });
  add("smax", "max", "i", [](u64 old, u64 a, u64) { return I(a) > I(old) ? a : old; });
  add("inc", "inc", "u", [](u64 old, u64 a, u64) { return old >= a ? 0 : old + 1; });
  add("dec", "dec", "u", [](u64 old, u64 a, u64) { return old == 0 || old > a ? a : old - 1; });
  add("add", "add", "f", [](u64 old, u64 a, u64) { return As<u64>(As<F>(old) + As<F>(a)); });
  add("min", "min", "f", [](u64 old, u64 a, u64) { return As<F>(a) < As<F>(old) ? a : old; });
  add("max", "max", "f", [](u64 old, u64 a, u64) { return As<F>(a) > As<F>(old) ? a : old; });
}

}  // namespace

void AddMemoryInstructions(Table &t) {
  for (const auto &[name, in_lds, bytes, type, traits] : kLoads) {
    AddAccess(t, std::string("ds_read_") + in_lds, Space::kLds, bytes, Load, type, {}, traits);
    for (const auto &[prefix, space] : kSpaces) {
      AddAccess(t, prefix + "_load_" + name, space, bytes, Load, type, {}, traits);
    }
  }
  for (const auto &[name, in_lds, bytes, type, traits] : kStores) {
    AddAccess(t, std::string("ds_write_") + in_lds, Space::kLds, bytes, Store, {}, {type}, traits);
    for (const auto &[prefix, space] : kSpaces) {
      AddAccess(t, prefix + "_store_" + name, space, bytes, Store, {}, {type}, traits);
    }
  }
  for (const u32 bytes : {4, 8}) {
    for (const u32 step : {1, 64}) {
      const std::string form = (step == 1 ? "2_b" : "2st64_b") + std::to_string(8 * bytes);
      AddAccess(t, "ds_read" + form, Space::kLds, bytes, Load, k32, {}).stride = step * bytes;
      AddAccess(t, "ds_write" + form, Space::kLds, bytes, Store, {}, {k32, k32}).stride =
          step * bytes;
    }
  }
  AddAtomics<u32, f32>(t, "", "32");
  AddAtomics<u64, f64>(t, "_x2", "64");
  AddAccess(t, "ds_permute_b32", Space::kLds, 4, Permute<false>, k32, {k32});
  AddAccess(t, "ds_bpermute_b32", Space::kLds, 4, Permute<true>, k32, {k32});
}

}  // namespace emulator
