"""Converts a column at a time, between the contract's buffers and a list with None for NULL."""

from collections.abc import Callable, Sequence
from itertools import accumulate, pairwise
from typing import Any

from wit_world.imports import types as wit

from . import scalars


class MisfitError(Exception):
    """The cell at `index` could not be converted."""

    def __init__(self, index: int) -> None:
        self.index = index


def decode(cells: wit.Cells, read: Callable[[Any], Any] | None) -> list[Any]:
    slots = _with_nulls(_unpack(cells.values), cells.valid)
    if cells.lists is not None:
        slots = _with_nulls(_split(slots, cells.lists.offsets), cells.lists.valid)
    if read is None:
        return slots
    return _convert(slots, read if cells.lists is None else _each(read))


def encode(values: list[Any], column_type: wit.ColumnType) -> wit.Cells:
    scalar = scalars.of_case(column_type.scalar)
    slots = _convert(values, _each(scalar.write) if column_type.is_list else scalar.write)
    lists = None
    if column_type.is_list:
        lists = wit.Lists(_offsets([cell or () for cell in slots]), _validity(slots))
        slots = [slot for cell in slots for slot in cell or ()]
    return wit.Cells(_pack(slots, scalar.storage), _validity(slots), lists)


def _convert(cells: list[Any], function: Callable[[Any], Any]) -> list[Any]:
    converted: list[Any] = []
    try:
        for cell in cells:
            converted.append(None if cell is None else function(cell))
    except Exception as error:
        # Its message is left behind, because it may quote the value.
        raise MisfitError(len(converted)) from error
    return converted


def _each(function: Callable[[Any], Any]) -> Callable[[Any], list[Any]]:
    def convert(cell: Any) -> list[Any]:
        if not isinstance(cell, list | tuple):
            raise TypeError
        return [None if value is None else function(value) for value in cell]

    return convert


def _unpack(values: wit.Values) -> list[Any]:
    if isinstance(values, wit.Values_Strings):
        return _split(values.value.data, values.value.offsets)
    if isinstance(values, wit.Values_Fixed):
        return _split(values.value, range(0, len(values.value) + 1, 16))
    return list(values.value)


def _pack(slots: list[Any], storage: type[wit.Values]) -> wit.Values:
    if storage is wit.Values_Strings:
        strings = [slot or b"" for slot in slots]
        return wit.Values_Strings(wit.Strings(_offsets(strings), b"".join(strings)))
    if storage is wit.Values_Fixed:
        return wit.Values_Fixed(b"".join([slot or bytes(16) for slot in slots]))
    if storage is wit.Values_Booleans:
        return wit.Values_Booleans(bytes(map(bool, slots)))
    zero = 0.0 if storage in (wit.Values_Float32s, wit.Values_Float64s) else 0
    numbers: Any = [zero if slot is None else slot for slot in slots]
    return storage(numbers)


def _split(whole: Sequence[Any], offsets: Sequence[int]) -> list[Any]:
    return [whole[start:end] for start, end in pairwise(offsets)]


def _offsets(parts: Sequence[Sequence[Any]]) -> list[int]:
    return list(accumulate(map(len, parts), initial=0))


def _with_nulls(slots: list[Any], valid: bytes | None) -> list[Any]:
    if valid is None:
        return slots
    return [slot if valid[index >> 3] >> (index & 7) & 1 else None for index, slot in enumerate(slots)]


def _validity(slots: list[Any]) -> bytes | None:
    bits = "".join(["0" if slot is None else "1" for slot in reversed(slots)])
    return int(bits, 2).to_bytes((len(bits) + 7) // 8, "little") if "0" in bits else None
