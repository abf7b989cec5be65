"""`python -m <package>`: the command line of every shim. Only this module prints."""

import argparse
import importlib
import json
import os
import signal
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from threading import current_thread, main_thread
from types import MappingProxyType

from .contract.errors import DaliforgeError
from .contract.matrix import Matrix, read_matrix
from .diagnose.doctor import examine, host_rows, runtime_rows
from .diagnose.environment import inspect_environment
from .diagnose.in_use import explicit_choice
from .diagnose.selection import select
from .host import detect
from .host.file import Machine, read_host_file

PROGRAM = f"python -m {(__package__ or '').rpartition('.')[0]}"
COMMANDS = {
    "select": ("Choose the variant for this machine, or for another.", f"{__name__}:_select"),
    "install": ("Install that variant and its DALI.", f"{__name__}:_install"),
    "doctor": ("Check the host, DALI and the installed variant.", f"{__name__}:_doctor"),
    "test": ("Run the operator tests on this machine.", f"{__package__}.testing:main"),
}
HOST_HELP = (
    "choose for the machine in FILE: its `doctor --json`, or the output of nvidia-smi, ppu-smi, "
    "amd-smi, rocminfo or PyTorch's collect_env; - reads standard input"
)


def main(
    argv: Sequence[str] | None = None, extra: Mapping[str, tuple[str, str]] = MappingProxyType({})
) -> int:
    """Run a command and return its exit status.

    `extra` maps a project's own commands to their help and to `"module:function"`; the function
    takes the remaining arguments and returns the status.
    """
    arguments = list(sys.argv[1:] if argv is None else argv)
    commands = {**COMMANDS, **extra}
    try:
        if not arguments or arguments[0] not in commands:
            return _overview(commands, arguments)
        module, _, function = commands[arguments[0]][1].partition(":")
        run: Callable[[list[str]], int] = getattr(importlib.import_module(module), function)
        return run(arguments[1:])
    except BrokenPipeError:  # As with `| head`. Python's last flush must not complain either.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except (DaliforgeError, OSError) as error:
        _say(f"error: {error}")
        return error.exit_code if isinstance(error, DaliforgeError) else 1
    except KeyboardInterrupt:
        return 130


def _overview(commands: Mapping[str, tuple[str, str]], arguments: list[str]) -> int:
    matrix = read_matrix()
    parser = argparse.ArgumentParser(prog=PROGRAM)
    parser.add_argument("--version", action="version", version=f"{matrix.name} {matrix.version}")
    choices = parser.add_subparsers(title="commands", metavar="COMMAND")
    for name, (summary, _) in commands.items():
        choices.add_parser(name, help=summary.replace("%", "%%"))
    parser.parse_args(arguments)
    parser.print_help()
    return 0


def _parser(command: str, *, chooses: bool) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog=f"{PROGRAM} {command}", description=COMMANDS[command][0])
    if chooses:
        parser.add_argument("--host", metavar="FILE", help=HOST_HELP)
        parser.add_argument(
            "--variant", metavar="GLOB", help="consider only variants whose id matches"
        )
    return parser


def _machine(matrix: Matrix, file: str | None) -> Machine:
    return Machine(detect(matrix.vendors)) if file is None else read_host_file(file, matrix.vendors)


def _select(argv: list[str]) -> int:
    parser = _parser("select", chooses=True)
    parser.add_argument("--json", action="store_true", help="print one JSON document")
    options, matrix = parser.parse_args(argv), read_matrix()
    host, environment, torch = _machine(matrix, options.host)
    environment = environment or inspect_environment(matrix)
    if torch:
        environment = environment._replace(torch=torch, torch_runtime=None)
    selection = select(matrix, host, environment, explicit_choice(matrix, options.variant))
    if options.json:
        print(json.dumps(selection.as_json(), indent=2))
    else:
        rows = [*host_rows(host, matrix), *runtime_rows(host, environment, selection.variant)]
        if best := selection.variant:
            rows += [("variant", f"{best.id}: {selection.reason}"), ("install", best.requirement)]
        # Show the variants for other Pythons only if there are none for this one.
        own = [one.id for one in matrix.variants if one.python == environment.python]
        shown = [one for one in own or selection.rejected if one in selection.rejected]
        rows += [("rejected", f"{one}: {selection.rejected[one]}") for one in shown]
        _print_rows([*rows, *(("note", note) for note in selection.notes)])
    if not selection.variant:
        _say(f"error: {selection.reason}")
    return 0 if selection.variant else 1


def _install(argv: list[str]) -> int:
    from .install.procedure import install

    parser = _parser("install", chooses=True)
    parser.add_argument(
        "--index-url", metavar="URL", help="the index or folder that has this project's wheels"
    )
    parser.add_argument(
        "--upgrade", action="store_true", help="move to the index's latest shim, with its variant"
    )
    parser.add_argument("--dry-run", action="store_true", help="say what would be done")
    parser.add_argument(
        "--break-other-projects",
        action="store_true",
        help="replace DALI even if another installed operator project needs it",
    )
    options, matrix = parser.parse_args(argv), read_matrix()
    machine = _machine(matrix, options.host)  # Python and DALI are still the local ones.
    for stop in (signal.SIGTERM, signal.SIGHUP):  # They must unwind as Ctrl-C does.
        if signal.getsignal(stop) == signal.SIG_DFL and current_thread() is main_thread():
            signal.signal(stop, lambda number, _: sys.exit(128 + number))
    summary = install(
        machine.host,
        explicit_choice(matrix, options.variant),
        options.index_url,
        dry_run=options.dry_run,
        say=_say,
        torch=machine.torch,
        upgrade=options.upgrade,
        break_other_projects=options.break_other_projects,
    )
    print(summary)
    return 0


def _doctor(argv: list[str]) -> int:
    parser = _parser("doctor", chooses=False)
    parser.add_argument("--json", action="store_true", help="print one JSON document")
    as_json = parser.parse_args(argv).json
    report = examine(read_matrix())
    if as_json:
        print(json.dumps(report.as_json(), indent=2))
    else:
        _print_rows([*report.rows(), *(("FAULT", fault.cause) for fault in report.faults)])
        print(f"\n{report.fix if report.faults else 'No fault found.'}")
    return 1 if report.faults else 0


def _print_rows(rows: Iterable[tuple[str, str]]) -> None:
    for label, text in rows:
        print(f"{label:<10}{_printable(text)}")


def _say(message: str) -> None:
    sys.stdout.flush()
    print("\n".join(map(_printable, message.splitlines())), file=sys.stderr, flush=True)


def _printable(text: str) -> str:
    """Remove control characters from pasted text, and escape what the terminal cannot encode."""
    encoding = sys.stdout.encoding or "ascii"
    plain = "".join(letter if letter.isprintable() else " " for letter in text)
    return plain.encode(encoding, "backslashreplace").decode(encoding)
