"""Run with `.venv/bin/python -m unittest` after the first build, or with pytest."""

import unittest
from decimal import Decimal

from plugin import Order, large_orders


class LargeOrders(unittest.TestCase):
    def test_adds_the_domain(self) -> None:
        order = Order("Ada@Example.COM", "paid", Decimal("10.00"))
        self.assertEqual(large_orders(order, Decimal(10)), {"domain": "example.com"})

    def test_drops_a_small_order(self) -> None:
        self.assertIsNone(large_orders(Order(None, "paid", Decimal("9.99")), Decimal(10)))
