"""Inserts one order, then many, and prints the keys that SQLAlchemy got back.

python -m alembic upgrade head && python orders.py
"""

from sqlalchemy import insert
from sqlalchemy.orm import Session

from models import Order, engine


def main() -> None:
    with Session(engine) as session, session.begin():
        single = Order(customer="single")
        session.add(single)
        session.flush()
        # The rows go in one INSERT, and come back as objects.
        bulk = session.scalars(
            insert(Order).returning(Order),
            [{"customer": f"bulk {n}"} for n in range(100)],
        )
        for order in [single, *bulk]:
            print(order.id, order.number, order.customer, sep="|")


if __name__ == "__main__":
    main()
