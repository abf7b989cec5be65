#include "augment/policy.h"

namespace daliforge_ops {
namespace {

constexpr int kMaxLayers = 32;
constexpr int kMaxMagnitude = 1000;

std::vector<std::string> SplitAtDashes(const std::string &text) {
  std::vector<std::string> parts(1);
  for (const char c : text) {
    if (c == '-') {
      parts.emplace_back();
    } else {
      parts.back() += c;
    }
  }
  return parts;
}

// A part of a policy string: letters, then a decimal number.
class Option {
 public:
  explicit Option(const std::string &text)
      : text_(text), key_(text.substr(0, text.find_first_of("0123456789."))) {}

  bool Is(const char *key) const { return key_ == key; }

  // Not strtod, which reads the decimal point of the process's locale.
  double Number(double limit) const {
    double digits = 0, divisor = 1;
    bool fraction = false, any = false;
    for (const char c : text_.substr(key_.size())) {
      if (c == '.' && !fraction) {
        fraction = true;
        continue;
      }
      if (c < '0' || c > '9') Malformed("a decimal number");
      digits = digits * 10 + (c - '0');
      divisor *= fraction ? 10 : 1;
      any = true;
    }
    if (!any) Malformed("a decimal number");
    return Within(("the policy's " + key_).c_str(), digits / divisor, 0, limit);
  }

  int Whole(int limit) const {
    if (text_.find('.') != std::string::npos) Malformed("a whole number");
    return static_cast<int>(Number(limit));
  }

  [[noreturn]] void Unknown(const char *known) const {
    Refuse("the policy's option '%s' is not supported: use %s", text_.c_str(), known);
  }

 private:
  [[noreturn]] void Malformed(const char *wanted) const {
    Refuse("the policy's option '%s' needs %s after '%s'", text_.c_str(), wanted, key_.c_str());
  }

  std::string text_, key_;
};

}  // namespace

Policy::Policy(const std::string &text, Interpolation interpolation)
    : interpolation_(interpolation) {
  if (text.empty()) return;
  std::vector<std::string> options = SplitAtDashes(text);
  const std::string name = options.front();
  options.erase(options.begin());
  OneOf("policy", name.c_str(), {"rand", "original", "originalr", "v0", "v0r", "3a"});
  if (name == "rand") {
    ReadRandAugment(options);
  } else {
    sub_policies_ = AutoAugmentPolicy(name);
    ReadAutoAugment(options);
  }
}

void Policy::ReadRandAugment(const std::vector<std::string> &options) {
  std::string set;
  bool increasing = false;
  layers_ = 2;
  for (const std::string &text : options) {
    const Option option(text);
    if (text.size() > 1 && text[0] == 't') {
      set = text.substr(1);
    } else if (option.Is("m")) {
      magnitude_ = option.Whole(kMaxMagnitude);
    } else if (option.Is("n")) {
      layers_ = option.Whole(kMaxLayers);
    } else if (option.Is("p")) {
      probability_ = option.Number(1);
    } else if (option.Is("mstd")) {
      const double value = option.Number(INFINITY);
      magnitude_std_ = value > 100 ? INFINITY : value;
    } else if (option.Is("mmax")) {
      const int value = option.Whole(kMaxMagnitude);
      magnitude_max_ = value ? value : 10;  // timm takes 0 for "not given"
    } else if (option.Is("inc")) {
      increasing = option.Whole(1);
    } else {
      option.Unknown("m, n, p, mstd, mmax, inc or t");
    }
  }
  set_ = RandAugmentSet(set, increasing);
  if (set_.weighted && layers_ > static_cast<int>(set_.members.size())) {
    Refuse("the policy's n must be at most %zu: the set '%s' is drawn without replacement",
           set_.members.size(), set.c_str());
  }
}

void Policy::ReadAutoAugment(const std::vector<std::string> &options) {
  for (const std::string &text : options) {
    const Option option(text);
    if (!option.Is("mstd")) option.Unknown("mstd, or a policy that starts with 'rand'");
    magnitude_std_ = option.Number(kMaxMagnitude);
  }
}

void Policy::Draw(Random &random, std::vector<Step> &steps) const {
  if (sub_policies_.empty()) return DrawRandAugment(random, steps);
  for (const Stage &stage : sub_policies_[random.Below(sub_policies_.size())]) {
    DrawStage(stage, random, steps);
  }
}

void Policy::DrawRandAugment(Random &random, std::vector<Step> &steps) const {
  uint32_t taken = 0;
  const auto weight = [&](size_t i) { return taken >> i & 1 ? 0 : set_.members[i].weight; };
  int total = 0;
  for (const WeightedTransform &member : set_.members) total += member.weight;
  for (int layer = 0; layer < layers_; layer++) {
    size_t chosen = 0;
    for (int ticket = random.Below(total); ticket >= weight(chosen); chosen++) {
      ticket -= weight(chosen);
    }
    if (set_.weighted) {
      total -= weight(chosen);
      taken |= 1u << chosen;
    }
    DrawStage({set_.members[chosen].transform, probability_, magnitude_}, random, steps);
  }
}

void Policy::DrawStage(const Stage &stage, Random &random, std::vector<Step> &steps) const {
  if (!random.Chance(stage.probability)) return;
  Step step{stage.transform.op};
  if (stage.transform.value) {
    double magnitude = stage.magnitude;
    if (std::isinf(magnitude_std_)) {
      magnitude *= random.Uniform();
    } else if (magnitude_std_ > 0) {
      magnitude += magnitude_std_ * random.Normal();
    }
    step.value = stage.transform.value(Clamp(magnitude, 0.0, magnitude_max_) / 10, random);
    step.filter = DrawFilter(interpolation_, random);
  }
  steps.push_back(step);
}

}  // namespace daliforge_ops
