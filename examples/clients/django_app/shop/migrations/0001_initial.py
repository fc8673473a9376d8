from django.contrib.postgres.operations import CreateExtension
from django.db import migrations, models

from shop.fields import SnowflakeField


class Migration(migrations.Migration):
    initial = True

    operations = (
        CreateExtension("distid"),
        migrations.RunSQL(
            "SELECT segment_create('order')", "SELECT segment_drop('order')"
        ),
        migrations.CreateModel(
            name="Order",
            fields=[
                (
                    "id",
                    SnowflakeField(
                        primary_key=True,
                        serialize=False,
                        db_default=models.Func(function="snowflake_next"),
                    ),
                ),
                (
                    "number",
                    models.BigIntegerField(
                        unique=True,
                        db_default=models.Func(
                            models.Value("order"), function="segment_next"
                        ),
                    ),
                ),
                ("customer", models.TextField()),
            ],
        ),
    )
