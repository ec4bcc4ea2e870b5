"""Write a Tailrace transform: decorate a function in plugin.py with `transform`.

This file is all that a plugin and its unit tests import. The other modules run inside the component.
"""

import decimal
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Generic, NamedTuple, TypeAlias, TypeVar

__all__ = ["Interval", "Json", "Result", "Transform", "transform"]

# Python's default of 28 digits would round the sum of two decimal(38) cells. This holds their product.
decimal.getcontext().prec = 100

Json: TypeAlias = Any
"""A parsed document. A number with a fraction or an exponent is a `Decimal`."""

Result: TypeAlias = Mapping[str, object] | bool | None
"""The computed columns by name, or True if there are none. A filter drops the row with None or False."""


class Interval(NamedTuple):
    """Not a `timedelta`, because a month has no fixed length."""

    months: int = 0
    days: int = 0
    nanoseconds: int = 0


Row = TypeVar("Row")
Config = TypeVar("Config")


@dataclass(frozen=True)
class Transform(Generic[Row, Config]):
    """A function with its declaration. Calling it calls the function."""

    function: Callable[[Row, Config], Result]
    reads: Callable[..., Row]
    computes: Mapping[str, str]
    filters: bool
    config: Callable[[Json], Config]
    columns: Callable[[Config], Mapping[str, str]]

    def __call__(self, row: Row, config: Config) -> Result:
        return self.function(row, config)


def transform(
    *,
    reads: type[Row],
    computes: Mapping[str, str] | None = None,
    filters: bool = False,
    config: Callable[[Json], Config] = lambda config: config,
    columns: Callable[[Config], Mapping[str, str]] = lambda _: {},
) -> Callable[[Callable[[Row, Config], Result]], Transform[Row, Config]]:
    """Makes a pure function of a row and the config a transform.

    reads: a NamedTuple or dataclass, whose fields name the columns that the function is given.
    computes: the SQL type of each column that it returns. One that the table has is replaced in place.
    filters: whether it may drop rows.
    config: checks and converts the pipeline's `config` table, once.
    columns: the table's name for each field of `reads` or `computes` that has another.
    """
    return lambda function: Transform(function, reads, computes or {}, filters, config, columns)
