"""Every rule on who may see or do what. Rules return querysets, and request code starts from them."""

from facedb.access.records import (
    cancellable_jobs,
    consenting,
    managed_scans,
    managed_subjects,
    readable_annotations,
    usable_annotations,
    viewable_dense_fits,
    viewable_scans,
    visible_annotations,
    visible_jobs,
    visible_memberships,
    visible_model_versions,
    visible_scans,
    visible_sources,
    visible_subjects,
    visible_twins,
    visible_uploads,
    visible_visits,
    withdrawn,
)
from facedb.access.roles import (
    centres_where,
    data_centres,
    led_studies,
    managed_centres,
    require,
    roles_in,
    studies_where,
    visible_studies,
    within_reach,
)
