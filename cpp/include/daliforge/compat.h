// For operators that are written against DALI's own interface: one spelling for what differs
// between DALI 1.22 and 2.x. Include it in place of dali/pipeline/operator/operator.h.
//
// - Write DALIFORGE_CAN_INFER_OUTPUTS in a class, in place of `bool CanInferOutputs() const
//   override { return true; }`.
// - Derive from daliforge::StatelessOperator, which can be checkpointed wherever DALI can.
// - dali::DALI_UINT8 and its kin, dali::HostWorkspace, dali::DeviceWorkspace, dali::MixedWorkspace,
//   dali::workspace_t, dali::uint8 and its kin, and DALI_ENFORCE exist in every release.
#pragma once

#include "dali/core/error_handling.h"
#include "dali/pipeline/operator/operator.h"

#define DALIFORGE_HAS_CHECKPOINTS (DALIFORGE_DALI_VERSION >= 13400)

#if DALIFORGE_HAS_CHECKPOINTS
#include "dali/pipeline/operator/checkpointing/op_checkpoint.h"
#include "dali/pipeline/operator/checkpointing/stateless_operator.h"
#endif

// It overrides a method in the releases that have one, and is unused in the others.
#define DALIFORGE_CAN_INFER_OUTPUTS \
  bool CanInferOutputs() const { return true; }

namespace dali {

using HostWorkspace = Workspace;
using DeviceWorkspace = Workspace;
using MixedWorkspace = Workspace;
template <class Backend>
using workspace_t = Workspace;

using uint8 = uint8_t;
using int16 = int16_t;
using int32 = int32_t;
using int64 = int64_t;
using uint16 = uint16_t;
using uint32 = uint32_t;
using uint64 = uint64_t;

// The releases with this header have the enumeration in the global namespace.
#if __has_include("dali/core/dali_data_type.h")
using ::DALI_NO_TYPE, ::DALI_UINT8, ::DALI_UINT16, ::DALI_UINT32, ::DALI_UINT64, ::DALI_INT8,
    ::DALI_INT16, ::DALI_INT32, ::DALI_INT64, ::DALI_FLOAT16, ::DALI_FLOAT, ::DALI_FLOAT64,
    ::DALI_BOOL, ::DALI_STRING, ::DALI_BOOL_VEC, ::DALI_INT_VEC, ::DALI_STRING_VEC,
    ::DALI_FLOAT_VEC, ::DALI_IMAGE_TYPE, ::DALI_DATA_TYPE, ::DALI_INTERP_TYPE, ::DALI_TENSOR_LAYOUT,
    ::DALI_PYTHON_OBJECT, ::DALI_TENSOR_LAYOUT_VEC, ::DALI_DATA_TYPE_VEC;
#endif

}  // namespace dali

namespace daliforge {

#if DALIFORGE_HAS_CHECKPOINTS
template <class Backend>
class StatelessOperator : public dali::StatelessOperator<Backend> {
 public:
  using dali::StatelessOperator<Backend>::StatelessOperator;
};
#else
template <class Backend>
class StatelessOperator : public dali::Operator<Backend> {
 public:
  using dali::Operator<Backend>::Operator;
};
#endif

}  // namespace daliforge
