"""The component's entry: exports the transform in the project's plugin.py.

It is imported at build time, and the component is a snapshot of the interpreter after that.
"""

import codecs
import importlib
import io
import sys
from typing import Self

from componentize_py_types import Err
from wit_world.imports import types as wit

import tailrace_plugin
from tailrace_plugin.binding import MistakeError
from tailrace_plugin.runner import Runner

# Python imports these on first use, when there are no files to import from.
importlib.import_module("_strptime")
for _encoding in ("ascii", "cp1252", "idna", "latin-1", "punycode", "utf-8-sig", "utf-16", "utf-16-be", "utf-16-le"):
    codecs.lookup(_encoding)

if isinstance(sys.stdout, io.TextIOWrapper):
    # The interpreter never exits, so nothing else would flush it.
    sys.stdout.reconfigure(line_buffering=True)

_PLUGIN = vars(importlib.import_module("plugin"))
_TRANSFORMS = {name: each for name, each in _PLUGIN.items() if isinstance(each, tailrace_plugin.Transform)}
if not _TRANSFORMS:
    raise ImportError("plugin.py has no transform: decorate a function with @transform(...)")


class Transform:
    """componentize-py wants a class for the interface, though only its resource has functions."""


class Transformer:
    def __init__(self, runner: Runner) -> None:
        self._runner = runner

    @classmethod
    def prepare(cls, config: str, table: wit.Schema, _discovered: str | None) -> Self:
        try:
            return cls(Runner(_TRANSFORMS, config, table))
        except MistakeError as mistake:
            raise Err(_printable(mistake)) from None

    def plan(self) -> wit.Plan:
        return self._runner.plan

    def apply(self, rows: int, columns: list[wit.Cells]) -> wit.Output:
        try:
            return wit.Output(None, [self._runner.apply(rows, columns)])
        except MistakeError as mistake:
            raise Err(wit.Failure(_printable(mistake), mistake.row)) from None


def _printable(mistake: MistakeError) -> str:
    """A lone surrogate in an exception's message would trap."""
    return str(mistake).encode(errors="replace").decode()
