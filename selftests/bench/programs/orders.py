# SPDX-License-Identifier: MIT
"""A batch job: builds orders, passes them through JSON, then groups, sorts and formats them."""

import collections
import dataclasses
import json
import zlib


@dataclasses.dataclass
class Order:
    number: int
    customer: str
    items: list[tuple[str, int]]


def make_order(number: int) -> Order:
    items = [(f"item-{number * i % 997}", 300 + i) for i in range(1 + number % 6)]
    return Order(number, f"customer-{number * 7919 % 5003}", items)


def statements(first: int, count: int) -> str:
    wire = json.dumps([vars(make_order(number)) for number in range(first, first + count)])
    by_customer = collections.defaultdict(list)
    for fields in json.loads(wire):
        by_customer[fields["customer"]].append(Order(**fields))
    lines = []
    for customer, orders in sorted(by_customer.items()):
        items = sorted(tuple(item) for order in orders for item in order.items)
        lines.append(customer.upper() + ": " + ", ".join(f"{n} x {name}" for name, n in items))
    return "\n".join(lines)


for batch in range(2):
    print(zlib.crc32(statements(batch * 40_000, 40_000).encode()))
