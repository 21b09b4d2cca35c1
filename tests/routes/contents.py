"""What a response holds, and what the database does."""

import gzip
import io
import zipfile

from django.apps import apps
from django.db import connection


def unpacked(data):
    """The bytes and, of a gzip, zip or workbook, the name and contents of everything inside, however deep."""
    if data.startswith(b"\x1f\x8b"):
        return data + unpacked(gzip.decompress(data))
    if data.startswith(b"PK\x03\x04"):
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            return b"\n".join(name.encode() + b"\n" + unpacked(archive.read(name)) for name in archive.namelist())
    return data


def snapshot():
    """Every row of every table, by the table's name."""
    found = {}
    with connection.cursor() as cursor:
        for model in apps.get_app_config("facedb").get_models(include_auto_created=True):
            cursor.execute(f'SELECT * FROM "{model._meta.db_table}" ORDER BY 1')
            found[model._meta.db_table.removeprefix("facedb_")] = cursor.fetchall()
    return found
