// Laid out as DALI's tutorial does: one class, with RunImpl specialised in a .cc and a .cu file.
#pragma once

#include <vector>

#include "dali/pipeline/operator/operator.h"

namespace tutorial {

template <typename Backend>
class Copy : public dali::Operator<Backend> {
 public:
  explicit Copy(const dali::OpSpec &spec) : dali::Operator<Backend>(spec) {}

  bool SetupImpl(std::vector<dali::OutputDesc> &outputs, const dali::Workspace &ws) override {
    outputs = {{ws.Input<Backend>(0).shape(), ws.Input<Backend>(0).type()}};
    return true;
  }

  void RunImpl(dali::Workspace &ws) override;
};

}  // namespace tutorial
