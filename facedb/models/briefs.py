"""Stored answers of pages that must read a whole large study."""

from django.db import models

from facedb.models.base import Entity
from facedb.models.jobs import Job
from facedb.models.studies import Study


class Brief(Entity):
    """It is shown only to whoever asked for it. It may name subjects, and may be deleted at any time."""

    study = models.ForeignKey(Study, models.PROTECT, related_name="briefs")
    job = models.OneToOneField(Job, models.CASCADE, related_name="brief")
    topic = models.CharField(max_length=50)
    # Both are JSON as text, since PostgreSQL does not keep the order of an object's keys.
    parameters = models.TextField()
    content = models.TextField(blank=True)  # empty until its job is done
    # A digest of the topic, the parameters and what its reader may see.
    key = models.CharField(max_length=64, db_index=True)
    data_version = models.BigIntegerField(default=0)
