// Turns the text of an instruction into an Instruction. Each modifier must be taken by the code
// that gives it its meaning, so one that the emulator does not know is left over and stops it.
#include "operands.h"
#include "table.h"

namespace emulator {
namespace {

class Decoder {
 public:
  // The text is "name operand, operand modifier modifier:value".
  explicit Decoder(Instruction &instruction) : in_(instruction) {
    const std::string text = in_.text + " ";
    for (size_t start = 0, end; (end = text.find(' ', start)) != text.npos; start = end + 1) {
      const std::string word = text.substr(start, end - start);
      if (start == 0) {
        name_ = word;
      } else if (operands_.empty() || text[start - 2] == ',') {
        operands_.push_back(word.ends_with(',') ? word.substr(0, word.size() - 1) : word);
      } else {
        const size_t colon = word.find(':');
        modifiers_[word.substr(0, colon)] = colon == word.npos ? "1" : word.substr(colon + 1);
      }
    }
  }

  void Decode() {
    for (const std::string encoding : {"_e32", "_e64", "_sdwa", "_dpp"}) {
      if (name_.ends_with(encoding)) name_.resize(name_.size() - encoding.size());
    }
    if (Table::Find(name_ + " clamp") && Take("clamp") == "1") name_ += " clamp";
    row_ = in_.definition = Table::Find(name_);
    if (!row_) Stop("unknown instruction %s", name_.c_str());
    in_.run = row_->run;
    if (row_->traits & kOnlyWaits) return;
    if (row_->bytes) ReadOffsets();
    if (row_->space == Space::kNone)
      ReadOperands();
    else
      ReadAccess();
    if (row_->loop) ReadVectorModifiers();
    if (next_ < operands_.size()) Stop("unknown operand %s", operands_[next_].c_str());
    if (!modifiers_.empty()) Stop("unknown modifier %s", modifiers_.begin()->first.c_str());
  }

 private:
  std::string Take(const std::string &modifier, const std::string &otherwise = "") {
    auto taken = modifiers_.extract(modifier);
    return taken ? taken.mapped() : otherwise;
  }

  i32 TakeNumber(const std::string &modifier, const std::string &otherwise = "0") {
    return std::stoi(Take(modifier, otherwise), nullptr, 0);
  }

  // From a list such as [1,0,1].
  u32 TakeBits(const std::string &modifier, const std::string &otherwise = "") {
    const std::string list = Take(modifier, otherwise);
    u32 bits = 0;
    for (size_t at = 1; at < list.size(); at += 2) bits |= (list[at] == '1') << at / 2;
    return bits;
  }

  Operand Next(Type type) {
    if (next_ == operands_.size()) Stop("an operand is missing");
    return ParseOperand(operands_[next_++], type);
  }

  void ReadSources() {
    for (const Type type : row_->sources) in_.sources[in_.source_count++] = Next(type);
  }

  void ReadOperands() {
    if (name_.starts_with("v_bitop3")) operands_.push_back(Take("bitop3", "0"));
    if (!row_->implied.empty()) {
      operands_.push_back(row_->implied == "destination" ? operands_.at(0) : row_->implied);
    }
    if (row_->result.bits) in_.result = Next(row_->result);
    if (row_->traits & kWritesMask) in_.mask = Next(kTypeOf<bool>);
    ReadSources();
  }

  void ReadOffsets() {
    if (!row_->stride) in_.offsets[0] = TakeNumber("offset");
    for (int which = 0; row_->stride && which < 2; which++) {
      in_.offsets[which] = TakeNumber("offset" + std::to_string(which)) * row_->stride;
    }
    for (const char *caching : {"glc", "slc", "scc", "sc0", "sc1", "nt"}) Take(caching);
  }

  // The order is "result, address, data, base", or "result or data, address, buffer, base".
  void ReadAccess() {
    const Space space = row_->space;
    const bool has_base = space != Space::kFlat && space != Space::kLds;
    const bool returns = operands_.size() > 1 + row_->sources.size() + has_base;
    if (row_->result.bits && returns) in_.result = Next(row_->result);
    if (space == Space::kBuffer) ReadSources();
    in_.address = Next(kTypeOf<u32>);
    if (space == Space::kBuffer)
      Next({}), Take("offen");
    else
      ReadSources();
    if (has_base) in_.base = Next(space == Space::kGlobal ? kTypeOf<u64> : kTypeOf<u32>);
    if (space == Space::kFlat || (space == Space::kGlobal && in_.base.kind == Operand::kOff)) {
      in_.address.type = kTypeOf<u64>;
    }
  }

  void ReadVectorModifiers() {
    if (row_->result.kind == Type::kFloat) {
      in_.clamps = Take("clamp") == "1";
      in_.scale = f32(TakeNumber("mul", "1")) / TakeNumber("div", "1");
    }
    if (row_->traits & kPacked) return ReadPackedHalves();
    if (row_->traits & (kKeepsHalf | kMixed) || row_->sources[0].bits == 16) ReadHalves();
    ReadSubword(in_.sources[0], "src0_sel");
    ReadSubword(in_.sources[1], "src1_sel");
    ReadSubword(in_.result, "dst_sel");
    if (const std::string unused = Take("dst_unused"); !unused.empty()) {
      in_.result.extends_sign = unused == "UNUSED_SEXT";
      in_.result.keeps_the_rest = unused == "UNUSED_PRESERVE";
    }
    if (modifiers_.contains("row_mask")) ReadNeighbours();
  }

  static void SelectHalf(Operand &operand, bool high) {
    operand.bits = 16, operand.shift = 16 * high;
  }

  // op_sel has a bit for each source that is printed, and then one for the result.
  void ReadHalves() {
    const u32 high = TakeBits("op_sel"),
              widened = row_->traits & kMixed ? TakeBits("op_sel_hi") : 0;
    const int count = std::min(in_.source_count, 3);
    for (int number = 0; number < count; number++) {
      Operand &source = in_.sources[number];
      source.from_half = widened >> number & 1;
      if (source.from_half && source.kind == Operand::kConstant) {
        source.constant = ParseOperand(operands_[1 + number], kTypeOf<f16>).constant;
      }
      if (source.from_half || high >> number & 1) SelectHalf(source, high >> number & 1);
    }
    if (!(row_->traits & kKeepsHalf)) return;
    SelectHalf(in_.result, high >> count & 1 || row_->traits & kHighHalf);
    in_.result.keeps_the_rest = true;
  }

  void ReadPackedHalves() {
    const u32 high[] = {TakeBits("op_sel"), TakeBits("op_sel_hi", "[1,1,1]")};
    const u32 negated[] = {TakeBits("neg_lo"), TakeBits("neg_hi")};
    std::copy_n(in_.sources, kMostSources, in_.high_sources);
    for (int half = 0; half < 2; half++) {
      for (int number = 0; number < in_.source_count; number++) {
        Operand &source = (half ? in_.high_sources : in_.sources)[number];
        const bool upper = high[half] >> number & 1;
        source.negated = negated[half] >> number & 1;
        if (source.type.bits == 16) {
          SelectHalf(source, upper);
        } else if (upper) {
          source.index++, source.constant >>= 32;
        }
      }
    }
    if (name_ == "v_pk_mov_b32") in_.high_sources[0] = in_.sources[1];
  }

  // SDWA's selection is BYTE_0 to BYTE_3, WORD_0, WORD_1 or DWORD.
  void ReadSubword(Operand &operand, const char *modifier) {
    const std::string part = Take(modifier, "DWORD");
    if (part == "DWORD") return;
    operand.bits = part.starts_with("BYTE_") ? 8 : 16;
    operand.shift = operand.bits * (part.back() - '0');
  }

  void ReadNeighbours() {
    const u32 rows = TakeNumber("row_mask"), banks = TakeNumber("bank_mask");
    in_.zero_without_neighbour = !Take("bound_ctrl").empty();
    const auto control = std::ranges::find_if(modifiers_, [](const auto &modifier) {
      return NeighbourOf(0, modifier.first, modifier.second) != -2;
    });
    if (control == modifiers_.end() || row_->sources[0].bits == 64) Stop("unknown form of DPP");
    for (int lane = 0; lane < kLanes; lane++) {
      in_.neighbours.push_back(NeighbourOf(lane, control->first, control->second));
      if (!(rows >> lane / 16 & banks >> lane / 4 % 4 & 1)) in_.enabled &= ~(1ull << lane);
    }
    modifiers_.erase(control);
  }

  Instruction &in_;
  const Definition *row_ = nullptr;
  std::string name_;
  std::vector<std::string> operands_;
  size_t next_ = 0;
  std::map<std::string, std::string> modifiers_;
};

}  // namespace

void DecodeAndRun(Wave &wave, const Instruction &instruction) {
  Decoder(const_cast<Instruction &>(instruction)).Decode();
  instruction.run(wave, instruction);
}

}  // namespace emulator
