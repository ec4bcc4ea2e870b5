"""Keeps the placed orders of at least a minimum total, and adds the domain of their email."""

from decimal import Decimal
from typing import NamedTuple

from tailrace_plugin import Result, transform


class Order(NamedTuple):
    email: str | None
    status: str | None
    total: Decimal | None


@transform(reads=Order, computes={"domain": "text"}, filters=True, config=lambda config: Decimal(config["minimum"]))
def large_orders(order: Order, minimum: Decimal) -> Result:
    if order.status in ("draft", None) or order.total is None or order.total < minimum:
        return None
    _, at, domain = (order.email or "").rpartition("@")
    return {"domain": domain.lower() if at else None}
