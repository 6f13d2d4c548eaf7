"""Runs a unit's Python blocks in one interpreter, so that they share their globals.

The agent writes a request to the exchange file, whose path is the last argument, and sends a
byte on standard input. The driver writes its reply to that file and sends a byte back. Both
are fields separated by NULs:

    request  output path, directory, NAME=VALUE..., "", large NAME=VALUE..., "", code
    reply    reason for failure or "", directory, NAME=VALUE...

A service's request has no output path. It is the only one, and ends as a script does.
"""

from __future__ import annotations

import contextlib
import json
import os
import platform
import sys
import traceback
import types
import warnings

# The kernel refuses to start a program with a longer NAME=VALUE.
MAX_VARIABLE = 128 * 1024 - 1


def set_variable(name: bytes, value: bytes, *, large: bool) -> None:
    """Set a variable, and keep a large one from the programs that blocks start."""
    os.environb[name] = value
    if large:
        os.unsetenv(name)


def export(name: str, value: object) -> None:
    """Pass a variable to later blocks: a string as it is, anything else as JSON."""
    kept = "".join(char for char in str(name) if char.isalnum() or char == "_")
    if not kept:
        raise ValueError(f"{name!r} cannot name a variable")
    key = os.fsencode(kept)
    data = os.fsencode(value if isinstance(value, (str, bytes)) else json.dumps(value))
    set_variable(key, data, large=len(key) + 1 + len(data) > MAX_VARIABLE)


def prepare(request: bytes) -> tuple[bytes, bytes]:
    """Take on a request's directory and variables, and return its output path and code."""
    fields = iter(request.split(b"\0"))
    output = next(fields)
    with contextlib.suppress(OSError):
        os.chdir(next(fields))
    os.environb.clear()
    for large in (False, True):
        for variable in iter(fields.__next__, b""):
            name, _, value = variable.partition(b"=")
            set_variable(name, value, large=large)
    return output, b"\0".join(fields)


def redirect(path: bytes, flags: int, *targets: int) -> None:
    opened = os.open(path, flags)
    for target in targets:
        os.dup2(opened, target)
        os.set_inheritable(target, True)
    if opened not in targets:
        os.close(opened)


def reopen_streams(output: bytes) -> None:
    """Give a block its own log, whatever the last one did to the standard streams."""
    redirect(b"/dev/null", os.O_RDONLY, 0)
    if output:
        redirect(output, os.O_WRONLY, 1, 2)
    for fd, name in enumerate(("stdin", "stdout", "stderr")):
        if getattr(getattr(sys, name), "closed", False):
            mode = "w" if fd else "r"
            stream = os.fdopen(fd, mode, buffering=1, encoding="utf-8", closefd=False)
            setattr(sys, name, stream)


def run(code: bytes, scope: dict[str, object]) -> tuple[int, str]:
    """Run a block, and return its exit status and the reason if it failed."""
    try:
        program = compile(code.decode(), "<unit>", "exec", dont_inherit=True)
        exec(program, scope)  # noqa: S102
    except SystemExit as stop:
        if stop.code is None or stop.code == 0:
            return 0, ""
        if isinstance(stop.code, int):
            return stop.code, f"exit status {stop.code:d}"
        with contextlib.suppress(Exception):
            print(stop.code, file=sys.stderr)
        return 1, "exit status 1"
    except BaseException as error:  # noqa: BLE001
        frames = error.__traceback__.tb_next if error.__traceback__ else None
        with contextlib.suppress(Exception):
            traceback.print_exception(type(error), error, frames)
        # The message may hold a secret, and the reason is stored.
        return 1, type(error).__name__
    finally:
        for stream in (sys.stdout, sys.stderr):
            with contextlib.suppress(Exception):
                stream.flush()
    return 0, ""


def reply(reason: str) -> bytes:
    directory = b""
    with contextlib.suppress(OSError):
        directory = os.getcwdb()
    variables = [name + b"=" + value for name, value in os.environb.items()]
    return b"\0".join([reason.encode(), directory, *variables])


def leave_process_group() -> None:
    """Move to a new group, so that a later timeout spares what earlier blocks left running."""
    with contextlib.suppress(OSError), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        # A group takes its number from a process.
        founder = os.fork()
        if founder == 0:
            os._exit(0)
        try:
            os.setpgid(founder, founder)
            os.setpgid(0, founder)
        finally:
            os.waitpid(founder, 0)


def serve(exchange: str, scope: dict[str, object]) -> None:
    channel = os.dup(0)
    interpreter = os.getpid()
    while os.read(channel, 1):
        with open(exchange, "rb") as request:
            output, code = prepare(request.read())
        reopen_streams(output)
        status, reason = run(code, scope)
        if not output:
            sys.exit(status)
        if os.getpid() != interpreter:
            os._exit(status)
        with open(exchange, "wb") as answer:
            answer.write(reply(reason))
        os.write(channel, b".")
        leave_process_group()


def main() -> None:
    exchange = sys.argv.pop()
    # As with `python3 -c`, but only now that no file of the user's can shadow our imports.
    sys.path.insert(0, "")
    # A module of their own keeps the blocks' names from ours, and lets pickle find them.
    blocks = types.ModuleType("__main__")
    scope = vars(blocks)
    scope["export"] = export
    scope.update(json=json, os=os, platform=platform, sys=sys, traceback=traceback)
    sys.modules["__pci__"] = sys.modules["__main__"]
    sys.modules["__main__"] = blocks
    serve(exchange, scope)


if __name__ == "__main__":
    main()
