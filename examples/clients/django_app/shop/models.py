from django.db import models

from shop.fields import SnowflakeField


class Order(models.Model):
    id = SnowflakeField(
        primary_key=True, db_default=models.Func(function="snowflake_next")
    )
    number = models.BigIntegerField(
        unique=True,
        db_default=models.Func(models.Value("order"), function="segment_next"),
    )
    customer = models.TextField()
