"""The worker process: loads one Python solver, then answers messages until its input ends."""

from __future__ import annotations

import os
import sys
from typing import IO

from .arguments import NO_COPY_LAYOUT, Request
from .calling import SolverCaller, format_exception
from .loading import LoadedSolver, LoadError, describe_environment, load_solver
from .transport import Message, encode_message, read_message

# From this size, a dense request is not copied for the solver, and checksums detect a change.
_MIN_UNCOPIED_BYTES = 2**26


def serve() -> None:
    """Serve the messages on standard input. The first holds the keywords of `load_solver`."""
    input_stream, output_stream = _detach_standard_streams()

    def send(message: Message) -> None:
        output_stream.writelines(encode_message(*message))
        output_stream.flush()

    setup = read_message(input_stream.readline(), input_stream)
    try:
        solver = load_solver(**setup.fields, **setup.arrays)
    except BaseException as error:
        cause = str(error) if isinstance(error, LoadError) else format_exception(error)
        send(Message({"error": cause}, {}))
        return
    send(Message({}, {}))
    caller = SolverCaller(solver.function)
    for line in input_stream:
        send(_answer_message(read_message(line, input_stream), solver, caller))


def _answer_message(message: Message, solver: LoadedSolver, caller: SolverCaller) -> Message:
    """Return the reply to the command "describe" or "call"."""
    fields, arrays = message
    if fields["command"] == "describe":
        return Message(describe_environment(solver, fields["threadpoolctl_file"]), {})
    x_shape, layout, container, call_variants = fields["request"]
    is_plain = (layout, container) == ("c", "dense")
    if is_plain and sum(array.nbytes for array in arrays.values()) >= _MIN_UNCOPIED_BYTES:
        layout = NO_COPY_LAYOUT
    request = Request(arrays, tuple(x_shape), layout, container, tuple(call_variants))
    reply = caller.call(request, fields["options"])._asdict()
    outputs = reply.pop("outputs")
    return Message(reply, outputs)


def _detach_standard_streams() -> tuple[IO[bytes], IO[bytes]]:
    """Return private copies of standard input and output, so that the solver may read and print."""
    streams = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    for stream in (sys.stdout, sys.stderr):  # On Windows, a pipe's default encoding is not UTF-8.
        stream.reconfigure(encoding="utf-8", errors="backslashreplace")  # type: ignore[union-attr]
    return streams
