#include "operands.h"

#include <map>

#include "memory.h"

namespace emulator {
namespace {

bool Unwrap(std::string &text, const std::string &before, const std::string &after) {
  if (!text.starts_with(before) || !text.ends_with(after)) return false;
  text = text.substr(before.size(), text.size() - before.size() - after.size());
  return true;
}

// A hexadecimal number is a literal of 32 bits, which is the upper half of a float64.
u64 ParseConstant(const std::string &text, Type type) {
  char *end;
  if (text.find('.') != text.npos) {
    const f64 value = text.starts_with("0.159") ? As<f64>(0x3fc45f306dc9c882)  // 1 / (2 pi)
                                                : std::strtod(text.c_str(), &end);
    if (type.bits == 16 && type.kind == Type::kFloat) return As<u64>(f16(value));
    return type.bits == 64 ? As<u64>(value) : As<u64>(f32(value));
  }
  const u64 value = std::strtoull(text.c_str(), &end, 0);
  if (text.empty() || *end) Stop("unknown operand %s", text.c_str());
  if (type.bits < 64 || !text.starts_with("0x") || value >> 32) return value;
  return type.kind == Type::kFloat    ? value << 32
         : type.kind == Type::kSigned ? u64(i32(value))
                                      : value;
}

}  // namespace

Operand ParseOperand(std::string text, Type type) {
  static const auto &named = *new std::map<std::string, int>{{"vcc", kVcc},
                                                             {"vcc_lo", kVcc},
                                                             {"vcc_hi", kVcc + 1},
                                                             {"m0", kM0},
                                                             {"exec", kExec},
                                                             {"exec_lo", kExec},
                                                             {"exec_hi", kExec + 1},
                                                             {"flat_scratch_lo", kFlatScratch},
                                                             {"flat_scratch_hi", kFlatScratch + 1}};
  Operand operand{.kind = Operand::kConstant, .type = type};
  operand.extends_sign = Unwrap(text, "sext(", ")");
  operand.negated = Unwrap(text, "neg(", ")") || (!std::isdigit(text[1]) && Unwrap(text, "-", ""));
  operand.absolute = Unwrap(text, "|", "|");
  Unwrap(text, "lit(", ")");  // A literal whose value has a shorter encoding too.
  const char *number = text.c_str() + 1 + (text[1] == '[');
  if (text == "off") {
    operand.kind = Operand::kOff;
  } else if (text == "lane") {
    operand.kind = Operand::kLaneNumber;
  } else if (text == "src_shared_base" || text == "src_private_base") {
    operand.constant = u64{text == "src_shared_base" ? kSharedAperture : kPrivateAperture} << 32;
  } else if (Unwrap(text, "gpr_idx(", ")")) {
    for (const char *position : {"DST", "SRC2", "SRC1", "SRC0"}) {
      operand.constant = 2 * operand.constant + (text.find(position) != text.npos);
    }
  } else if (named.contains(text)) {
    operand.kind = Operand::kScalar, operand.index = named.at(text);
  } else if (std::strchr("sva", text[0]) && std::isdigit(*number)) {
    operand.kind = text[0] == 's' ? Operand::kScalar : Operand::kVector;
    operand.index = std::atoi(number) + (text[0] == 'a' ? kFirstAgpr : 0);
  } else {
    operand.constant = ParseConstant(text, type);
  }
  return operand;
}

int NeighbourOf(int lane, const std::string &control, const std::string &value) {
  const int by = std::atoi(value.c_str()), row = lane & ~15, column = lane & 15;
  if (control == "quad_perm") return (lane & ~3) + value.at(1 + 2 * (lane & 3)) - '0';
  if (control == "row_shl") return column + by < 16 ? lane + by : -1;
  if (control == "row_shr") return column >= by ? lane - by : -1;
  if (control == "row_ror") return row + ((column - by) & 15);
  if (control == "wave_shl") return lane + 1 < kLanes ? lane + 1 : -1;
  if (control == "wave_shr") return lane - 1;
  if (control == "wave_rol") return (lane + 1) & 63;
  if (control == "wave_ror") return (lane - 1) & 63;
  if (control == "row_mirror") return lane ^ 15;
  if (control == "row_half_mirror") return lane ^ 7;
  if (control == "row_bcast") return by == 15 ? row - 1 : lane >= 32 ? 31 : -1;
  if (control == "row_newbcast") return row + by;
  return -2;
}

}  // namespace emulator
