"""Runs a transform's function over the batches of one table."""

import inspect
import os
import traceback
from collections.abc import Mapping
from typing import Any

from wit_world.imports import types as wit

from . import Transform, cells, documents, scalars
from .binding import Computed, MistakeError, Read, bind


def _choose(transforms: Mapping[str, Transform[Any, Any]], config: Any) -> Transform[Any, Any]:
    for name, transform in transforms.items():
        if len(transforms) == 1 or name == config.get("transform"):
            return transform
    raise MistakeError(f"invalid config: set `transform` to one of {', '.join(transforms)}")


class Runner:
    def __init__(self, transforms: Mapping[str, Transform[Any, Any]], config: str, table: wit.Schema) -> None:
        parsed = documents.parse(config)
        self._transform = transform = _choose(transforms, parsed)
        self._table = table
        self._project = os.path.dirname(inspect.unwrap(transform.function).__code__.co_filename) + "/"
        try:
            self._config = transform.config(parsed)
            names = transform.columns(self._config)
        except Exception as error:
            raise MistakeError(f"invalid config: {self._describe(error)}") from error
        if not all(isinstance(name, str) for name in names.values()):
            raise MistakeError("invalid config: the name of a column must be a string")
        self._reads, self._computed, self.plan = bind(transform, names, table)

    def apply(self, rows: int, columns: list[wit.Cells]) -> wit.OutputRows:
        given = dict(zip(self.plan.reads, columns, strict=True))
        fields = [self._decode(read, given, rows) for read in self._reads]
        function, make_row, config = self._transform.function, self._transform.reads, self._config
        results = []
        try:
            for values in zip(*fields, strict=True) if fields else [()] * rows:
                results.append(function(make_row(*values), config))
        except (Exception, SystemExit) as error:
            raise MistakeError(self._describe(error), len(results)) from error

        filters = self._transform.filters
        sources = [row for row, each in enumerate(results) if not (filters and (each is None or each is False))]
        kept = [self._checked(results[row], row) for row in sources]
        computed = [self._encode(each, [result[each.field] for result in kept], sources) for each in self._computed]
        return wit.OutputRows(sources if filters else [], computed)

    def _decode(self, read: Read, given: dict[int, wit.Cells], rows: int) -> list[Any]:
        values: list[Any] = [None] * rows
        if read.position is not None:
            try:
                values = cells.decode(given[read.position], read.convert)
            except cells.MisfitError as misfit:
                name = scalars.type_name(self._table.columns[read.position].column_type)
                message = (
                    f'column "{read.column}" holds a {name} that Python cannot represent: filter the row out first'
                )
                raise MistakeError(message, misfit.index) from misfit
        if not read.is_nullable and None in values:
            message = f'column "{read.column}" is NULL: add `| None` to the annotation of the field {read.field}'
            raise MistakeError(message, values.index(None))
        return values

    def _checked(self, result: object, row: int) -> Mapping[str, object]:
        fields = self._transform.computes.keys()
        if result is True and not fields:
            return {}
        if isinstance(result, dict | Mapping) and result.keys() == fields:
            return result
        wanted = f"a dict with exactly the keys {', '.join(fields)}" if fields else "True"
        dropping = "return None or False" if self._transform.filters else "declare filters=True"
        raise MistakeError(f"the function must return {wanted}; to drop a row, {dropping}", row)

    def _encode(self, computed: Computed, values: list[object], sources: list[int]) -> wit.Cells:
        column_type = computed.column_type
        try:
            return cells.encode(values, column_type)
        except cells.MisfitError as misfit:
            takes = "a list, each " * column_type.is_list + scalars.of_case(column_type.scalar).takes
            raise MistakeError(
                f'the {type(values[misfit.index]).__name__} returned for column "{computed.column}" does not fit '
                f"{scalars.type_name(column_type)}: return {takes}",
                sources[misfit.index],
            ) from misfit

    def _describe(self, error: BaseException) -> str:
        """Names the innermost line that is the author's, rather than a library's."""
        frames = [(frame.f_code.co_filename, line) for frame, line in traceback.walk_tb(error.__traceback__)]
        places = [
            f" ({file.removeprefix(self._project)}:{line})"
            for file, line in frames
            if file.startswith(self._project) and file != __file__
        ]
        return type(error).__name__ + (f": {error}" if str(error) else "") + "".join(places[-1:])
