"""How one value of each type converts between its slot in the contract and Python."""

import re
import struct
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta
from decimal import Context, Decimal, Inexact
from typing import Any
from uuid import UUID

from wit_world.imports import types as wit

from . import Interval, documents


@dataclass(frozen=True)
class Scalar:
    name: str
    case: wit.Scalar
    storage: type[Any]
    """The case of `values`."""
    native: type[Any]
    read: Callable[[Any], Any] | None
    """None where the slot is the value."""
    write: Callable[[Any], Any]
    """Raises for a value that does not fit."""
    takes: str
    """What fits, for messages."""


_EPOCH = datetime(1970, 1, 1)
_EPOCH_UTC = _EPOCH.replace(tzinfo=UTC)
_EPOCH_DAY = _EPOCH.toordinal()
_MICROSECOND = timedelta(microseconds=1)
_REAL = struct.Struct("<f")
_INTERVAL = struct.Struct("<iiq")
_EXACT = Context(prec=39, traps=[Inexact])


def _of(value: Any, *types: type[Any]) -> Any:
    """Python counts a bool as an int and a datetime as a date. A column does not."""
    if type(value) in types or (isinstance(value, types) and type(value) not in (bool, datetime)):
        return value
    raise TypeError


def _given(fits: bool, value: Any) -> Any:
    if not fits:
        raise ValueError
    return value


def _integer(name: str, case: wit.Scalar, storage: type[Any], bits: int) -> Scalar:
    limit = 1 << (bits - 1)

    def write(value: Any) -> Any:
        return _given(-limit <= _of(value, int) < limit, int(value))

    return Scalar(name, case, storage, int, None, write, f"an int of {bits} bits")


def _decimal(precision: int, scale: int) -> Scalar:
    def read(slot: bytes) -> Decimal:
        return Decimal(int.from_bytes(slot, "little", signed=True)).scaleb(-scale, _EXACT)

    def write(value: Any) -> bytes:
        unscaled = Decimal(_of(value, Decimal, int)).scaleb(scale, _EXACT).to_integral_exact(context=_EXACT)
        return int(_given(unscaled.copy_abs() < limit, unscaled)).to_bytes(16, "little", signed=True)

    limit = Decimal(10**precision)
    case = wit.Scalar_Decimal(wit.DecimalSize(precision, scale))
    takes = f"a Decimal or int with at most {precision - scale} digits before the point and {scale} after it"
    return Scalar(f"decimal({precision},{scale})", case, wit.Values_Fixed, Decimal, read, write, takes)


def _write_real(value: Any) -> Any:
    return _REAL.unpack(_REAL.pack(_of(value, float, int)))[0]


def _write_numeric(value: Any) -> bytes:
    number = Decimal(_of(value, Decimal, int))
    # Postgres's limits, which also keep an exponent from filling memory with zeros.
    return b"NaN" if number.is_nan() else f"{_given(-16384 < number.adjusted() < 131072, number):f}".encode()


def _read_time(slot: int) -> time:
    seconds, microseconds = divmod(slot, 1_000_000)
    return time(seconds // 3600, seconds // 60 % 60, seconds % 60, microseconds)


def _write_interval(value: Any) -> bytes:
    if isinstance(value, timedelta):
        value = Interval(0, value.days, (value.seconds * 1_000_000 + value.microseconds) * 1000)
    return _INTERVAL.pack(*_of(value, Interval))


# fmt: off
_UNSIZED = [
    Scalar("boolean", wit.Scalar_Boolean(), wit.Values_Booleans, bool, bool, lambda value: _of(value, bool), "a bool"),
    _integer("smallint", wit.Scalar_Int16(), wit.Values_Int16s, 16),
    _integer("integer", wit.Scalar_Int32(), wit.Values_Int32s, 32),
    _integer("bigint", wit.Scalar_Int64(), wit.Values_Int64s, 64),
    Scalar("real", wit.Scalar_Float32(), wit.Values_Float32s, float, None, _write_real, "a float in its range"),
    Scalar("double precision", wit.Scalar_Float64(), wit.Values_Float64s, float, None,
           lambda value: float(_of(value, float, int)), "a float"),
    Scalar("numeric", wit.Scalar_Numeric(), wit.Values_Strings, Decimal,
           lambda slot: Decimal(slot.decode()), _write_numeric, "a Decimal or int"),
    Scalar("text", wit.Scalar_Text(), wit.Values_Strings, str,
           bytes.decode, str.encode, "a str with no lone surrogate"),
    Scalar("bytea", wit.Scalar_Bytes(), wit.Values_Strings, bytes, None,
           lambda value: bytes(_of(value, bytes, bytearray)), "bytes"),
    Scalar("date", wit.Scalar_Date(), wit.Values_Int32s, date,
           lambda slot: date.fromordinal(slot + _EPOCH_DAY),
           lambda value: _of(value, date).toordinal() - _EPOCH_DAY, "a date"),
    Scalar("time", wit.Scalar_Time(), wit.Values_Int64s, time, _read_time,
           lambda value: (datetime.combine(_EPOCH, value) - _EPOCH) // _MICROSECOND, "a time with no zone"),
    Scalar("timestamp", wit.Scalar_Timestamp(), wit.Values_Int64s, datetime,
           lambda slot: _EPOCH + _MICROSECOND * slot,
           lambda value: (value - _EPOCH) // _MICROSECOND, "a datetime with no zone"),
    Scalar("timestamptz", wit.Scalar_TimestampTz(), wit.Values_Int64s, datetime,
           lambda slot: _EPOCH_UTC + _MICROSECOND * slot,
           lambda value: (value - _EPOCH_UTC) // _MICROSECOND, "a datetime with a zone"),
    Scalar("interval", wit.Scalar_Interval(), wit.Values_Fixed, Interval,
           lambda slot: Interval(*_INTERVAL.unpack(slot)), _write_interval, "an Interval or timedelta"),
    Scalar("uuid", wit.Scalar_Uuid(), wit.Values_Fixed, UUID,
           lambda slot: UUID(bytes=slot), lambda value: _of(value, UUID).bytes, "a UUID"),
    Scalar("json", wit.Scalar_Json(), wit.Values_Strings, object,
           lambda slot: documents.parse(slot.decode()), lambda value: documents.write(value).encode(),
           "dicts with str keys, lists, strs, bools, None and finite numbers"),
]
# fmt: on


def of_case(case: wit.Scalar) -> Scalar:
    if isinstance(case, wit.Scalar_Decimal):
        return _decimal(case.value.precision, case.value.scale)
    return next(scalar for scalar in _UNSIZED if type(scalar.case) is type(case))


def parse_type(name: str) -> wit.ColumnType | None:
    """Reads a type's name in SQL."""
    element = name.removesuffix("[]")
    cases = [scalar.case for scalar in _UNSIZED if scalar.name == element]
    if size := re.fullmatch(r"decimal\((\d+), ?(\d+)\)", element):
        precision, scale = map(int, size.groups())
        if 0 < precision <= 38 and scale <= precision:
            cases = [_decimal(precision, scale).case]
    return wit.ColumnType(cases[0], element != name) if cases else None


def type_name(column_type: wit.ColumnType) -> str:
    return of_case(column_type.scalar).name + "[]" * column_type.is_list


TYPE_NAMES = ", ".join(scalar.name for scalar in _UNSIZED) + " or decimal(P,S) of up to 38 digits, with [] for a list"
