from django.db import models


class SnowflakeField(models.BigAutoField):
    """A primary key that takes its db_default, and has no identity sequence.

    With a plain BigIntegerField, bulk_create in Django 5.2 does not set the keys.
    """

    def db_type_suffix(self, connection: object) -> None:
        return None

    def get_default(self) -> None:
        return None
