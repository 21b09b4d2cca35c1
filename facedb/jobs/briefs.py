"""Work out a brief, from what the person who asked for it may see."""

import json

from facedb.errors import Refused
from facedb.jobs.runner import Attempt
from facedb.models import Brief
from facedb.queries.analyses import data_version
from facedb.queries.briefs import TOPICS, key_of


def handle(attempt: Attempt) -> None:
    stored, study, user = Brief.objects.filter(job=attempt.job), attempt.job.study, attempt.job.created_by
    if user is None or (asked := stored.first()) is None:  # an erasure deletes every brief
        return
    version, key = data_version(study), key_of(asked.topic, asked.parameters, user, study)
    content = TOPICS[asked.topic].content(user, study, **json.loads(asked.parameters))
    with attempt.finish():
        if key_of(asked.topic, asked.parameters, user, study) != key:
            raise Refused("A consent, a role or a blind session changed while the data were read. Reload the page.")
        stored.update(content=json.dumps(content), key=key, data_version=version)
