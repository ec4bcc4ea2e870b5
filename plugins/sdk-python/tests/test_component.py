"""The SDK, run natively on the bindings that componentize-py generates."""

import unittest
from collections.abc import Callable
from datetime import UTC, date, datetime, time, timedelta, timezone
from decimal import Decimal
from typing import Any, NamedTuple
from uuid import UUID

from wit_world.imports import types as wit

from tailrace_plugin import Interval, Result, Transform, cells, scalars, transform
from tailrace_plugin.binding import MistakeError
from tailrace_plugin.runner import Runner

DIGITS = "123456789012345678901234567890123456.78"

# A type, a value, its slot in the contract, and values that do not fit.
CASES: list[tuple[str, Any, Any, list[Any]]] = [
    ("boolean", False, 0, [0]),
    ("smallint", -32768, -32768, [32768, True]),
    ("integer", 2**31 - 1, 2**31 - 1, [2**31, 1.0]),
    ("bigint", -(2**63), -(2**63), [2**63, "1"]),
    ("real", 1.5, 1.5, [1e39]),
    ("double precision", float("inf"), float("inf"), [Decimal(1)]),
    ("decimal(38,2)", Decimal(DIGITS), int(DIGITS.replace(".", "")).to_bytes(16, "little"), [10**36, 0.5]),
    ("decimal(3,2)", Decimal("-0.01"), b"\xff" * 16, [Decimal(each) for each in ("0.001", "10", "NaN", "1e9999999")]),
    ("numeric", Decimal("1e40"), b"1" + b"0" * 40, [0.1, Decimal("1e999999")]),
    ("numeric", Decimal("-Infinity"), b"-Infinity", []),
    ("text", "né", b"n\xc3\xa9", ["\ud800", b""]),
    ("bytea", b"\0\xff", b"\0\xff", [1]),
    ("date", date(1969, 12, 31), -1, [datetime(2020, 1, 1)]),
    ("time", time(23, 59, 59, 999999), 86_399_999_999, [time(tzinfo=UTC)]),
    ("timestamp", datetime.max, 253_402_300_799_999_999, [datetime.now(UTC), date.min]),
    ("timestamptz", datetime(1970, 1, 1, 0, 59, 59, 999999, timezone(timedelta(hours=1))), -1, [datetime.min]),
    ("interval", Interval(1, -1, 2), b"\1\0\0\0\xff\xff\xff\xff\2" + bytes(7), [Interval(2**31), (1, 2, 3)]),
    ("uuid", UUID(int=1), bytes(15) + b"\1", ["1"]),
    ("json", {"é": [Decimal(DIGITS), None, True]}, f'{{"é":[{DIGITS},null,true]}}'.encode(), [float("nan"), {1: 2}]),
]


def column_type(name: str) -> wit.ColumnType:
    parsed = scalars.parse_type(name)
    assert parsed
    return parsed


def runner(plugin: Transform[Any, Any], config: str = "{}", **types: str) -> Runner:
    columns = [wit.Column(name, column_type(each)) for name, each in types.items()]
    return Runner({"plugin": plugin}, config, wit.Schema("public", "t", columns, [], ["doc"]))


class Row(NamedTuple):
    n: int
    day: date | None


@transform(reads=Row, computes={"share": "smallint", "n": "text"}, filters=True, columns=lambda config: config)
def share(row: Row, _config: Any) -> Result:
    return None if row.n < 0 else {"share": 40000 // row.n, "n": str(row.n)}


def apply(numbers: list[Any], days: list[int]) -> wit.OutputRows:
    columns = [wit.Cells(wit.Values_Int32s(days), None, None), cells.encode(numbers, column_type("bigint"))]
    return runner(share, day="date", n="bigint").apply(len(numbers), columns)


class Component(unittest.TestCase):
    def test_every_type(self) -> None:
        for name, value, slot, misfits in CASES:
            with self.subTest(name):
                one, many = column_type(name), column_type(name + "[]")
                read = scalars.of_case(one.scalar).read
                encoded = cells.encode([None] * 8 + [value], one)
                self.assertEqual((encoded.valid, cells.decode(encoded, None)[8]), (b"\0\1", slot))
                self.assertEqual(cells.decode(encoded, read), [None] * 8 + [value])
                lists = [[value, None], None, [], [value]]
                self.assertEqual(cells.decode(cells.encode(lists, many), read), lists)
                for misfit in misfits:
                    self.assertRaises(cells.MisfitError, cells.encode, [misfit], one)

    def test_filters_and_replaces_in_place(self) -> None:
        output = apply([-1, 4], [0, 0])
        self.assertEqual(output.sources, [1])
        self.assertEqual([cells.decode(each, None) for each in output.computed], [[b"4"], [10000]])

    def test_a_column_still_to_come_is_null(self) -> None:
        output = runner(share, '{"day": "doc_day"}', n="bigint").apply(1, [cells.encode([2], column_type("bigint"))])
        self.assertEqual(output.sources, [0])

    def test_mistakes(self) -> None:
        line = share.function.__code__.co_firstlineno + 2
        mistakes: list[tuple[Callable[[], object], int | None, str]] = [
            (lambda: apply([-1, 0], [0, 0]), 1, rf"^ZeroDivisionError: .* \(test_component.py:{line}\)$"),
            (lambda: apply([-1, 2, 1], [0, 0, 0]), 2, 'int returned for column "share" does not fit smallint'),
            (lambda: apply([2, 2], [0, 2**31 - 1]), 1, 'column "day" holds a date that Python cannot represent'),
            (lambda: apply([2, None], [0, 0]), 1, 'column "n" is NULL'),
            (lambda: runner(share, n="bigint", DAYS="date"), None, 'no column "day"; the nearest is "DAYS"'),
            (lambda: Runner({"a": share, "b": share}, "{}", wit.Schema("", "", [], [], [])), None, "to one of a, b"),
            (lambda: runner(share, n="text[]"), None, r"is text\[\]: annotate the field n as `list\[str\]"),
        ]
        for act, row, message in mistakes:
            with self.subTest(message), self.assertRaisesRegex(MistakeError, message) as caught:
                act()
            self.assertEqual(caught.exception.row, row)
