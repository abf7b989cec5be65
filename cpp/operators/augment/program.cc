#include "augment/program.h"

#include <locale>
#include <sstream>

#include "common/arguments.h"

namespace daliforge_ops {
namespace {

constexpr int kMaxDepth = 32, kMaxMembers = 4096;

std::string Word(std::string_view &rest) {
  const std::string word(rest.substr(0, rest.find(' ')));
  if (word.empty()) Refuse("the program is cut short");
  rest.remove_prefix(Min(word.size() + 1, rest.size()));
  return word;
}

// Not strtod, which reads the decimal point of the process's locale.
double Number(std::string_view &rest) {
  std::istringstream word(Word(rest));
  word.imbue(std::locale::classic());
  double value;
  if (!(word >> value) || !word.eof()) {
    Refuse("the program needs a number in place of '%s'", word.str().c_str());
  }
  return value;
}

}  // namespace

Program::Program(std::string_view text) {
  while (!text.empty()) members_.push_back(Program(text, 0));
}

Program::Program(std::string_view &rest, int depth) {
  if (depth > kMaxDepth) Refuse("the program is nested more than %d deep", kMaxDepth);
  const std::string name = Word(rest);
  int count = 0;
  if (name == "all" || name == "shuffled" || name == "any") {
    kind_ = name == "all" ? Kind::kAll : name == "any" ? Kind::kAny : Kind::kShuffled;
    count = Within("the size of a group", Number(rest), kind_ == Kind::kAny, kMaxMembers);
  } else if (name == "chance") {
    kind_ = Kind::kChance;
    probability_ = Within("a probability", Number(rest), 0, 1);
    count = 1;
  } else if (name == "hflip" || name == "vflip") {
    kind_ = name == "hflip" ? Kind::kHflip : Kind::kVflip;
  } else {
    kind_ = Kind::kStep;
    step_.op = OpNamed(name);
    if (TakesValue(step_.op)) {
      values_ = {Number(rest), Number(rest)};
      const int filter = OneOf("filter", Word(rest).c_str(), {"bilinear", "bicubic", "nearest"});
      for (const double value : {values_.low, values_.high}) {
        step_ = NamedStep(name, value, static_cast<Filter>(filter));
      }
    }
  }
  for (int i = 0; i < count; i++) members_.push_back(Program(rest, depth + 1));
}

void Program::Draw(Random &random, Size size, AugmentDraw &draw) const {
  switch (kind_) {
    case Kind::kAll:
      for (const Program &member : members_) member.Draw(random, size, draw);
      return;
    case Kind::kShuffled: {
      std::vector<const Program *> order;
      for (const Program &member : members_) {
        order.insert(order.begin() + random.Below(order.size() + 1), &member);
      }
      for (const Program *member : order) member->Draw(random, size, draw);
      return;
    }
    case Kind::kAny:
      return members_[random.Below(members_.size())].Draw(random, size, draw);
    case Kind::kChance:
      if (random.Chance(probability_)) members_[0].Draw(random, size, draw);
      return;
    case Kind::kHflip:
      draw.hflip = !draw.hflip;
      return;
    case Kind::kVflip:
      draw.vflip = !draw.vflip;
      return;
    case Kind::kStep:
      return draw.steps.push_back(DrawStep(random, size));
  }
}

Step Program::DrawStep(Random &random, Size size) const {
  const double value = values_.low == values_.high ? values_.low : random.Uniform(values_);
  // torchvision computes a shift in single precision, and drops its fraction.
  const auto pixels = [&](int side) { return std::trunc(static_cast<float>(value * side)); };
  if (step_.op == Op::kTranslateXRel) return {Op::kTranslateX, pixels(size.width), step_.filter};
  if (step_.op == Op::kTranslateYRel) return {Op::kTranslateY, pixels(size.height), step_.filter};
  return {step_.op, value, step_.filter};
}

}  // namespace daliforge_ops
