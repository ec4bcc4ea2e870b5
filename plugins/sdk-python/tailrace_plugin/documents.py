"""JSON in which no number passes through a float."""

import json
from decimal import Decimal

parse = json.JSONDecoder(parse_float=Decimal).decode
_write_scalar = json.JSONEncoder(ensure_ascii=False, allow_nan=False).encode


def write(value: object) -> str:
    """The `json` module has no way to write a Decimal as a number."""
    if isinstance(value, Decimal) and value.is_finite():
        return str(value)
    if isinstance(value, list | tuple):
        return "[" + ",".join(map(write, value)) + "]"
    if isinstance(value, dict):
        if not all(isinstance(key, str) for key in value):
            raise TypeError
        return "{" + ",".join(f"{_write_scalar(key)}:{write(each)}" for key, each in value.items()) + "}"
    return _write_scalar(value)
