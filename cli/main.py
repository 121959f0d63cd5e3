"""The `gaitscope` command. A command's module loads only when it is run, so that help answers at once."""

import argparse
import importlib
import re
import sys
from typing import NoReturn

from ..core.errors import InputError, unknown
from ..core.files import DISK_FULL
from ..core.streams import text_only
from ..core.text import printable

# Each has a module beside this one, with `add_arguments(parser)` and `run(args) -> int | None`.
COMMANDS = {
    "train": "train a policy, or resume a run",
    "eval": "test whether a run's policy walks",
    "play": "watch a run's policy, or film it",
    "export": "write a run's policy as self-describing ONNX",
    "compare": "train arms x seeds under equal budgets",
    "report": "write an HTML page that compares runs",
    "diagnose": "measure a run, a policy trained elsewhere, or a real robot's log",
    "robot": "check what gaitscope makes of a robot",
    "motion": "inspect, convert, generate, refine and audit motion clips",
}


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}; see `{self.prog} --help`.")


def _usage() -> str:
    rows = "\n".join(f"  {name:<9} {summary}" for name, summary in COMMANDS.items())
    return f"usage: gaitscope COMMAND ...\n\n{rows}\n\n`gaitscope COMMAND --help` lists a command's arguments."


def _dispatch(arguments: list[str], own_process: bool) -> int:
    if not arguments or arguments[0] in ("-h", "--help", "help"):
        print(_usage())
        return 0
    if arguments[0] == "--version":
        from importlib.metadata import version

        print(f"gaitscope {version('gaitscope')}")
        return 0
    name, *rest = arguments
    if name not in COMMANDS:
        raise unknown("command", name, COMMANDS)
    command = importlib.import_module(f".{name}", __package__)
    parser = _Parser(prog=f"gaitscope {name}", description=command.__doc__, allow_abbrev=False)
    command.add_arguments(parser)
    parser.set_defaults(own_process=own_process)
    args, left_over = parser.parse_known_args(rest)
    # argparse stops filling a list of positionals at the first flag; key=value words may come anywhere.
    if left_over and (not hasattr(args, "settings") or any(word.startswith("-") for word in left_over)):
        hint = " (settings are written key=value, without dashes)" if hasattr(args, "settings") else ""
        parser.error(f"unrecognized arguments: {' '.join(left_over)}{hint}")
    if left_over:
        args.settings = [*args.settings, *left_over]
    with text_only():
        return command.run(args) or 0


def main(arguments: list[str] | None = None) -> int:
    """Run a command. Status 2 is a user's mistake; 1 is a failure of the machine or of the work itself."""
    try:
        return _dispatch(sys.argv[1:] if arguments is None else arguments, own_process=arguments is None)
    except InputError as error:
        return _fail(str(error), 2)
    except OSError as error:
        return _fail(_describe(error), 1)
    except (MemoryError, RuntimeError) as error:
        # On a CPU, torch's failure to allocate has no class of its own.
        if isinstance(error, RuntimeError) and not re.search("allocate memory|out of memory|bad_alloc", str(error)):
            raise
        return _fail("out of memory; close other programs, or lower num_envs, amp.generated or network sizes.", 1)
    except KeyboardInterrupt:
        return 130


def _describe(error: OSError) -> str:
    if error.errno in DISK_FULL:
        return f"cannot write {error.filename or 'a file'}: {error.strerror}. Make room, or write elsewhere."
    return f"{error.filename}: {error.strerror}." if error.filename else str(error)


def _fail(message: str, status: int) -> int:
    print(f"gaitscope: {printable(message)}", file=sys.stderr)
    return status
