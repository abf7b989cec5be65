// An operator in a C++ file, which no GPU compiler sees.
#include <daliforge/operator.h>

struct LookUp {
  daliforge::Input<uint8_t> indices{"indices", "Any shape."};
  daliforge::HostInput<double, 1> table{"table", "256 values."};
  daliforge::Argument<bool> forget{"forget", false, "Makes Setup forget to shape the output."};
  daliforge::Output<double> output{"found", "The same shape."};

  void Setup() {
    daliforge::Require(table.size == 256, "table needs 256 values, not %ld", table.size);
    if (!forget) output.ResizeLike(indices);
  }

  double Element(int64_t i) const { return table(indices[i]); }
};
DALIFORGE_OPERATOR(LookUp, "Looks each index up in a table.");
