from django.contrib.postgres.operations import CreateExtension
from django.db import migrations, models

from shop.fields import SnowflakeField


class Migration(migrations.Migration):
    initial = True

    operations = (
        CreateExtension("distid"),
        migrations.RunSQL(
            "SELECT segment_create('invoice')", "SELECT segment_drop('invoice')"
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
                    "invoice",
                    models.BigIntegerField(
                        unique=True,
                        db_default=models.Func(
                            models.Value("invoice"), function="segment_next"
                        ),
                    ),
                ),
                ("customer", models.TextField()),
            ],
        ),
    )
