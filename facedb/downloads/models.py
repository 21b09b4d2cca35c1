"""A model version as one file. It checks access."""

import io
from typing import Any

from django.http import FileResponse
from django.shortcuts import get_object_or_404

from facedb import audit
from facedb.access.models import exportable_models
from facedb.downloads.responses import BYTES
from facedb.errors import Refused
from facedb.models import User
from facedb.queries.model_cards import Card
from facedb.store import files
from landmarking.engines.model_file import SUFFIX, with_notes


def model_file(version_id: Any, *, by: User) -> FileResponse:
    version = get_object_or_404(exportable_models(by), pk=version_id)
    assert version.study
    card, is_simulated = Card(by, version.study, version), version.about["is_simulated"]
    if card.notice:
        raise Refused(card.notice)
    data = with_notes(files.read(version.weights_sha256), {"card": card.text(), "is_simulated": is_simulated})
    audit.record("download.model", version, by=by, reason=str(version))
    name = f"{'simulated-' * is_simulated}{version.engine}-{version.weights_sha256[:7]}{SUFFIX}"
    return FileResponse(io.BytesIO(data), as_attachment=True, filename=name, content_type=BYTES)
