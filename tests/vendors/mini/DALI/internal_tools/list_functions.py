import sys
from pathlib import Path

from clang.cindex import CursorKind, Index

nodes = Index.create().parse(sys.argv[1], ["-xc++"]).cursor.walk_preorder()
names = [node.spelling for node in nodes if node.kind == CursorKind.FUNCTION_DECL]
Path(sys.argv[2]).write_text("\n".join(names))
