"""The least that Django needs. The PG* variables name the server and the database."""

import os

# The path of distid-portable.sql, to use the portable edition and not the extension.
DISTID_PORTABLE = os.environ.get("DISTID_PORTABLE")

INSTALLED_APPS = ["shop"]
DATABASES = {
    "default": {
        "ENGINE": "django.db.backends.postgresql",
        "NAME": os.environ["PGDATABASE"],
    }
}
