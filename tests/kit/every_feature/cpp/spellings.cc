// Every way that C++ has to declare a field. test_wrappers.py says what each must become.
#include <daliforge/operator.h>

#include <cmath>
#include <limits>
#include <string>

using namespace daliforge;

namespace spelled {

using Level = Argument<float>;
typedef Argument<int> Repeats;
#define SWITCH(name) Argument<bool> name{#name, true, "Turns " #name " on."}

const std::string kHelp = std::string("Computed ") + "help.";
constexpr char kName[] = "named";

struct Ends {
  Argument<float> low{"low", -std::numeric_limits<float>::infinity(), "Nested."};
  Argument<double> high{"high", std::sqrt(2.0), "Nested too."};
};

template <class T>
struct Inherited {
  Input<T, 1> first{"first", "Größe; {not} a // comment."}, second{"second", "One of two."};
};

template <class T>
struct SpelledRGB8 final : Inherited<T> {
  Repeats repeats{"repeats", "By a typedef."};
  Level aliased{"aliased", 1.f / 4, R"x(Raw """ \n)x"}, twin{"twin", 7 / 2, "A backslash \\"};
  Argument<int> assigned = Argument<int>("assigned", 010, kHelp.c_str());
  Ends ends;
  SWITCH(sharpen);
  // Argument<int> commented{"commented", 1, "No."};
#if 0
  Argument<int> dead{"dead", 1, "No."};
#else
  Argument<int64_t> alive{"alive", int64_t{1} << 60, "In one branch."};
#endif
  Text named{kName, "it's", "Its name is a constant."};
  PerSample<float, 2> pair{"pair", {1, .1f}, "Two values."};
  List<int, 4> axes{"axes", {2}, "A list."};
  Argument<DType> dtype{"dtype", DType::kBfloat16, "A type."};
  Argument<int> width{"width", sizeof(T), "Its default depends on the type."};
  PrivateArgument<Argument<int>> inner{"inner", 0, "Hidden."};
  Output<double, 1> output{"seen", "Some of the arguments."};

  void Setup() { output.Resize(6); }
  double Element(int i) const {
    const double seen[] = {1. * repeats, aliased, twin, 1. * assigned, ends.high, 1. * width};
    return seen[i];
  }
};
DALIFORGE_OPERATOR(SpelledRGB8, kHelp.c_str(), uint8_t, float, Bfloat16);

struct SpelledPart {
  Input<float> values{"values", "Any shape."};
  Output<float> output{"same", "The same."};

  float Element(int64_t i) const { return values[i]; }
};
DALIFORGE_PRIVATE_OPERATOR(SpelledPart, "Not exported.");

}  // namespace spelled
