"""The table and the engine. The PG* variables name the server and the database."""

from sqlalchemy import BigInteger, Text, create_engine, func
from sqlalchemy.orm import DeclarativeBase, Mapped, mapped_column

engine = create_engine("postgresql+psycopg://")


class Base(DeclarativeBase):
    pass


class Order(Base):
    __tablename__ = "orders"

    id: Mapped[int] = mapped_column(
        BigInteger, primary_key=True, server_default=func.snowflake_next()
    )
    number: Mapped[int] = mapped_column(
        BigInteger, unique=True, server_default=func.segment_next("order")
    )
    customer: Mapped[str] = mapped_column(Text)
