"""Matches a transform's declaration with a table."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from decimal import Decimal
from difflib import get_close_matches
from types import NoneType, UnionType
from typing import Any, Union, get_args, get_origin, get_type_hints

from wit_world.imports import types as wit

from . import Transform, scalars


class MistakeError(Exception):
    """A message for the user, and the input row at fault if one is."""

    def __init__(self, message: str, row: int | None = None) -> None:
        super().__init__(message)
        self.row = row


@dataclass(frozen=True)
class Read:
    """A field of the row."""

    field: str
    column: str
    is_nullable: bool
    position: int | None = None
    """None for a column that an earlier transform has yet to add."""
    convert: Callable[[Any], Any] | None = None


@dataclass(frozen=True)
class Computed:
    field: str
    column: str
    column_type: wit.ColumnType


def bind(
    transform: Transform[Any, Any], names: Mapping[str, str], table: wit.Schema
) -> tuple[list[Read], list[Computed], wit.Plan]:
    """The computed columns come in the order of the output table."""
    hints = get_type_hints(transform.reads)
    reads = [_read(field, names.get(field, field), hint, table) for field, hint in hints.items()]
    computed = [_computed(field, names.get(field, field), name) for field, name in transform.computes.items()]
    if len({each.column for each in computed}) < len(computed):
        raise MistakeError("two computed columns have the same name: give each its own")

    contents: dict[str, wit.Content] = {each.name: wit.Content_Kept(at) for at, each in enumerate(table.columns)}
    contents |= {each.column: wit.Content_Computed(each.column_type) for each in computed}
    computed.sort(key=lambda each: list(contents).index(each.column))
    columns = [wit.OutputColumn(name, content) for name, content in contents.items()]
    fan_out = wit.FanOut.AT_MOST_ONE if transform.filters else wit.FanOut.ONE
    positions = sorted({read.position for read in reads if read.position is not None})
    return reads, computed, wit.Plan(positions, [wit.OutputTable(table.name, fan_out, columns, [], [])], False)


def _computed(field: str, column: str, type_name: str) -> Computed:
    column_type = scalars.parse_type(type_name) if isinstance(type_name, str) else None
    if column_type is None:
        raise MistakeError(f'column "{column}" cannot be computed as {type_name!r}: use {scalars.TYPE_NAMES}')
    return Computed(field, column, column_type)


def _read(field: str, column: str, hint: Any, table: wit.Schema) -> Read:
    is_nullable = bool(_options(hint) & {NoneType, Any, object})
    names = [each.name for each in table.columns]
    if column not in names:
        if column.lower().startswith(tuple(prefix.lower() for prefix in table.upcoming)):
            return Read(field, column, is_nullable)
        lowered = {name.lower(): name for name in names}
        nearest = [f'; the nearest is "{lowered[name]}"' for name in get_close_matches(column.lower(), lowered, 1, 0)]
        raise MistakeError(f'{table.namespace}.{table.name} has no column "{column}"{"".join(nearest)}')

    position = names.index(column)
    column_type = table.columns[position].column_type
    scalar = scalars.of_case(column_type.scalar)
    accepted = _options(hint)
    if column_type.is_list and not accepted & {Any, object}:
        lists = [each for each in accepted if (get_origin(each) or each) is list]
        accepted = {option for each in lists for option in _options((*get_args(each), Any)[0])}
    if accepted & {scalar.native, Any, object}:
        return Read(field, column, is_nullable, position, scalar.read)
    # A column of json-split's holds integers until it meets a fraction.
    if scalar.native is int and Decimal in accepted:
        return Read(field, column, is_nullable, position, Decimal)
    native = "Json" if scalar.native is object else scalar.native.__name__
    annotation = f"list[{native}]" if column_type.is_list else native
    raise MistakeError(
        f'column "{column}" is {scalars.type_name(column_type)}: annotate the field {field} as `{annotation} | None`'
    )


def _options(hint: Any) -> set[Any]:
    return set(get_args(hint)) if get_origin(hint) in (Union, UnionType) else {hint}
