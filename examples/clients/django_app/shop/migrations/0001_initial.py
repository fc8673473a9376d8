from pathlib import Path

from django.conf import settings
from django.contrib.postgres.operations import CreateExtension
from django.db import migrations, models
from django.db.migrations.operations.base import Operation

from shop.fields import SnowflakeField

# Parallel tests run in copies of the test database, which would refuse its worker ID.
CONFIGURE = """SELECT distid_configure(
    1, check_copies => NOT starts_with(current_database(), 'test_'))"""


def install_distid() -> Operation:
    if not settings.DISTID_PORTABLE:
        return CreateExtension("distid")
    script = Path(settings.DISTID_PORTABLE).read_text(encoding="utf-8")
    return migrations.RunSQL([script, CONFIGURE], migrations.RunSQL.noop)


class Migration(migrations.Migration):
    initial = True

    operations = (
        install_distid(),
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
