"""With --parallel, each class runs in a copy of the test database.

python -m django test --parallel 2
"""

from django.test import TestCase

from shop.models import Order


class CreateTest(TestCase):
    def test_later_order_has_a_larger_key(self) -> None:
        first = Order.objects.create(customer="first")
        second = Order.objects.create(customer="second")
        self.assertLess(first.id, second.id)


class BulkCreateTest(TestCase):
    def test_each_order_has_its_own_key(self) -> None:
        orders = Order.objects.bulk_create(Order(customer="bulk") for _ in range(100))
        self.assertEqual(len({order.id for order in orders}), 100)
