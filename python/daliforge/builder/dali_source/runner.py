"""Run the stages, skipping those that are done; or only print their commands."""

import os
import shlex
import uuid
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TextIO

from daliforge.builder.first_error import first_error
from daliforge.errors import DaliforgeError
from daliforge.support.files import key_of, replacing
from daliforge.support.process import Command, CommandError, redacted, run

Say = Callable[[str], None]
# These variables would override the folders or the generator that git, Python and CMake are given.
SCRUBBED = frozenset(
    ["GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "PYTHONHOME", "PYTHONPATH", "CMAKE_GENERATOR"]
)


@dataclass(frozen=True)
class Runner:
    work: Path
    say: Say
    log: TextIO | None = None
    """None in a dry run."""
    lock: int | None = None
    """Programs inherit this lock on the work folder, so it outlasts a killed daliforge."""

    @property
    def is_dry(self) -> bool:
        return self.log is None

    def stage(self, name: str, inputs: object, product: str, action: Callable[[], object]) -> str:
        """Run `action` unless it has succeeded with these inputs and its `product` still exists.

        Returns a key for the inputs of later stages, which is new each time that this one runs.
        """
        key = key_of(name, inputs)
        marker = self.work / "done" / name
        if self.is_dry:
            self.say(f"# {name}")
            action()
            return key
        is_there = (self.work / product).exists()
        if is_there and marker.is_file() and marker.read_text().startswith(key):
            self.say(f"[{name}] already done")
        else:
            self.say(f"[{name}] running")
            marker.unlink(missing_ok=True)
            self._attempt(name, action)
            with replacing(marker) as draft:
                draft.write_text(f"{key} {uuid.uuid4().hex}")
        return marker.read_text()

    def run(
        self, command: Command, cwd: Path | None = None, env: Mapping[str, str] | None = None
    ) -> str:
        """Run `command` with `env` added to the environment. A dry run gives no output."""
        env = env or {}
        if self.is_dry:
            words = [_assignment(name, value) for name, value in env.items()]
            line = " ".join([*words, shlex.join(os.fspath(word) for word in command)])
            self.say(redacted(f"(cd {shlex.quote(str(cwd))} && {line})" if cwd else line))
            return ""
        own = {name: value for name, value in os.environ.items() if name not in SCRUBBED}
        locks = [] if self.lock is None else [self.lock]
        return run(command, log=self.log, cwd=cwd, env={**own, **env}, pass_fds=locks)

    def do(self, like: Command | str, action: Callable[[], object]) -> None:
        """Work that is done in this process. A dry run shows the same command, or describes it."""
        if not self.is_dry:
            action()
        elif isinstance(like, str):
            self.say(f"#   {like}")
        else:
            self.run(like)

    def note(self, message: str) -> None:
        self.say(
            "\n".join(f"# {line}" for line in message.splitlines()) if self.is_dry else message
        )

    def _attempt(self, name: str, action: Callable[[], object]) -> None:
        try:
            action()
        except CommandError as error:
            raise DaliforgeError(
                f"The {name} stage failed:\n{first_error(error.output)}",
                f"Log: {self.work / 'log'}\nFix the cause and run the command again. It resumes "
                "at this stage.",
            ) from error


def _assignment(name: str, value: str) -> str:
    """A search path is shown as what it adds to the user's own."""
    own = os.environ.get(name)
    if own and value.endswith(os.pathsep + own):
        return f'{name}={shlex.quote(value.removesuffix(own))}"${name}"'
    return f"{name}={shlex.quote(value)}"
