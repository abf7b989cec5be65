import sys
from pathlib import Path

import nvidia.dali

Path(sys.argv[1], "__init__.pyi").write_text(f"answer: {type(nvidia.dali.answer).__name__}\n")
