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


def snapshot(without=()):
    """Every row by its table's name, unless that starts with one of `without`."""
    found = {}
    with connection.cursor() as cursor:
        for model in apps.get_app_config("facedb").get_models(include_auto_created=True):
            if not (name := model._meta.db_table.removeprefix("facedb_")).startswith(without):
                cursor.execute(f'SELECT * FROM "facedb_{name}" ORDER BY 1')
                found[name] = cursor.fetchall()
    return found
