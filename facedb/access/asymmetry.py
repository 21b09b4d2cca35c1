"""Whose asymmetry a user may read. The map is drawn on the face itself, so it follows `viewable_dense_fits`."""

from django.db.models import Exists, OuterRef, QuerySet

from facedb.access.records import readable_annotations
from facedb.models import DenseFit, User


def measurable_fits(user: User) -> QuerySet[DenseFit]:
    """The fits whose numbers the user may read: those of a model whose landmarks on that scan they may read."""
    by_model = readable_annotations(user).filter(scan=OuterRef("scan"), source__model_version=OuterRef("model_version"))
    return DenseFit.objects.filter(Exists(by_model))
