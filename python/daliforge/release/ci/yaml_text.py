"""A pipeline's document as YAML that is pleasant to read."""

import sys
from collections.abc import Mapping
from typing import Any

import yaml


def to_yaml(document: Mapping[str, Any], command: str) -> str:
    """`document` under a header, with a blank line between its top-level keys."""
    parts = (
        yaml.dump(
            {key: value}, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=sys.maxsize
        )
        for key, value in document.items()
    )
    return f"# Written by `{command}`. Run that again when the matrix changes.\n" + "\n".join(parts)


class _Dumper(yaml.SafeDumper):
    """Scripts as blocks, lists of words on one line, and no anchors."""

    def ignore_aliases(self, data: object) -> bool:
        return True

    def represent_text(self, text: str) -> yaml.Node:
        return self.represent_scalar("tag:yaml.org,2002:str", text, "|" if "\n" in text else None)

    def represent_words(self, words: tuple[str, ...]) -> yaml.Node:
        return self.represent_sequence("tag:yaml.org,2002:seq", words, flow_style=True)


_Dumper.add_representer(str, _Dumper.represent_text)
_Dumper.add_representer(tuple, _Dumper.represent_words)
