"""Replaces each column with itself. A column is named after its type."""

from dataclasses import make_dataclass

from tailrace_plugin import Json, transform

SCALARS = ["boolean", "smallint", "integer", "bigint", "real", "double precision", "decimal(38,2)", "numeric", "text"]
SCALARS += ["bytea", "date", "time", "timestamp", "timestamptz", "interval", "uuid", "json"]
TYPES = {f"field_{index}": name for index, name in enumerate(SCALARS + [f"{name}[]" for name in SCALARS])}
Row = make_dataclass("Row", [("id", int), *((field, Json) for field in TYPES)])


@transform(reads=Row, computes={"plus_one": "numeric", **TYPES}, columns=lambda _: TYPES)
def every_type(row, _config):
    print("saw row", row.id)
    if row.id == 13:
        raise ValueError("unlucky")
    cells = {name: getattr(row, field) for field, name in TYPES.items()}
    decimal = cells["decimal(38,2)"]
    return {"plus_one": decimal and decimal + 1} | {field: cells[name] for field, name in TYPES.items()}
