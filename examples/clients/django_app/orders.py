"""Inserts one order, then many, and prints the keys that Django got back.

export DJANGO_SETTINGS_MODULE=settings
python -m django migrate && python orders.py
"""

import django


def main() -> None:
    django.setup()
    from shop.models import Order  # A model can be imported only after setup().

    single = Order.objects.create(customer="single")
    bulk = Order.objects.bulk_create(Order(customer=f"bulk {n}") for n in range(100))
    for order in [single, *bulk]:
        print(order.id, order.number, order.customer, sep="|")


if __name__ == "__main__":
    main()
