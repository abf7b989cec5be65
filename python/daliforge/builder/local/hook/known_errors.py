"""The fixes for compiler errors that come from DALI's releases or from the kit."""

import re

_HEADER = "Include <daliforge/compat.h> in place of DALI's operator.h"
_DLPACK = "third_party/dlpack/include/dlpack/dlpack.h"
# Each pattern is looked for in the error with its source line, as gcc, clang or nvcc words it.
_FIXES = {
    r"CanInferOutputs.*override|override.*CanInferOutputs": (
        f"Later releases of DALI have no CanInferOutputs. {_HEADER}, and write "
        "DALIFORGE_CAN_INFER_OUTPUTS in place of that method."
    ),
    r"error.*(HasContiguousOutputs|SetupSharedSampleParams).*override": (
        "Only some releases of DALI have that method. Leave out `override`."
    ),
    r"error[^\n]*(TypeInfo::Copy\b|call to 'Copy'.*\bCopy<)": (
        "In later releases of DALI, TypeInfo::Copy takes a device after each pointer. Write "
        "Copy<Dst, Src>(dst, std::nullopt, src, std::nullopt, n, stream), which uses the current "
        "device. std::memcpy or cudaMemcpyAsync of n * type.size() bytes works in every release."
    ),
    r"error[^\n]*\bCopyWithStride\b": (
        "Later releases of DALI have no CopyWithStride. For DLPack tensors, write "
        "CopyDlTensorCpu(output, tensor) or CopyDlTensorBatchGpu(outputs, tensors, stream), from "
        "dali/pipeline/util/copy_with_stride.h. Copy other memory with std::memcpy or "
        "cudaMemcpy2DAsync."
    ),
    rf"error[^\n]*[ '\"]{_DLPACK}": (
        f"DALI's headers need DLPack, which only the pinned toolkit supplies. Put it at {_DLPACK} "
        "in one of the target's include folders."
    ),
    r"error[^\n]*(dlpack\.h|\b(DLContext|kDLGPU|kDLCPUPinned)\b|DLTensor.*\bctx\b|\bctx\b.*DLTensor)"
    r"|^(?!.*(No such file|file not found)).*/(dlpack|dltensor|dltensor_obj)\.h[:(]\d": (
        "DALI comes with its own DLPack. Delete the project's dlpack.h, and write "
        f'#include "{_DLPACK}". In it, DLContext is DLDevice, ctx is device, and kDLGPU is kDLCUDA.'
    ),
    r"error[^\n]*\b((Host|Device|Mixed)Workspace|workspace_t)\b": (
        "DALI now has a single dali::Workspace. Write that, or include <daliforge/compat.h>, "
        "which has the old names."
    ),
    r"error[^\n]*\b(Input|Output)Ref\b": (
        "DALI's workspace now gives whole batches by Input<Backend>() and Output<Backend>()."
    ),
    r"error[^\n]*\W['\"\u2018]u?int(8|16|32|64)['\"\u2019]": (
        "Later releases of DALI have no uint8 or similar aliases. Write uint8_t, and so on."
    ),
    r"error[^\n]*\bDALI_ENFORCE\b": f"DALI_ENFORCE needs its own include. {_HEADER}.",
    r"error[^\n]*\bDALI_(U?INT\d+|FLOAT\d*|BOOL|STRING|NO_TYPE|\w+_VEC)\b": (
        f"Releases of DALI have the data types in different namespaces. {_HEADER}, and write "
        "dali::DALI_UINT8 and so on."
    ),
    r"error[^\n]*(stateless_operator\.h|StatelessOperator)": (
        f"Not every release of DALI has StatelessOperator. {_HEADER}, and derive from "
        "daliforge::StatelessOperator."
    ),
    r"error[^\n]*(calling a|call to|reference to) __host__ function": (
        "Mark that function DALIFORGE_HOST_DEVICE, or call it only on the host, as in Setup."
    ),
    r"error: the operators failed while they were being declared": (
        "The build runs the initialisers of the operators' members and of global variables, "
        "perhaps without a GPU or its driver. Move that work into Setup or State."
    ),
}


def known_fix(error: str) -> str:
    """The fix for a compiler's error, or nothing."""
    return next((fix for sign, fix in _FIXES.items() if re.search(sign, error, re.DOTALL)), "")
