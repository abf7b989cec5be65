"""The fixes for compiler errors that come from known differences between DALI releases."""

import re

_HEADER = "Include <daliforge/compat.h> in place of DALI's operator.h"
# Each pattern is looked for in the error with its source line, as gcc, clang or nvcc words it.
_FIXES = {
    r"CanInferOutputs.*override|override.*CanInferOutputs": (
        f"Later releases of DALI have no CanInferOutputs. {_HEADER}, and write "
        "DALIFORGE_CAN_INFER_OUTPUTS in place of that method."
    ),
    r"error.*(HasContiguousOutputs|SetupSharedSampleParams).*override": (
        "Only some releases of DALI have that method. Leave out `override`."
    ),
    r"error[^\n]*\b((Host|Device|Mixed)Workspace|workspace_t)\b": (
        "DALI now has a single dali::Workspace. Write that, or include <daliforge/compat.h>, "
        "which has the old names."
    ),
    r"error[^\n]*\b(Input|Output)Ref\b": (
        "DALI's workspace now gives whole batches by Input<Backend>() and Output<Backend>()."
    ),
    r"error[^\n]*['\"]u?int(8|16|32|64)['\"]": (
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
}


def known_fix(error: str) -> str:
    """The fix for a compiler's error, or nothing."""
    return next((fix for sign, fix in _FIXES.items() if re.search(sign, error, re.DOTALL)), "")
