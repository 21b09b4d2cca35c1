"""The centres that a table's rows name."""

from collections.abc import Sequence

from facedb.models import Centre
from landmarking.formats.tables import column_key

# A merged cell leaves all but its first row blank, so such a row may not be meant for the centre that was chosen.
NO_CENTRE = "has no centre, though rows are of other centres than the chosen one; fill in each row's"


def centre_named(name: str, centres: Sequence[Centre]) -> Centre | None:
    """REDCap writes the group "Site A" as site_a."""
    exact = [each for each in centres if each.name.casefold() == name.casefold()]
    found = exact or [each for each in centres if column_key(each.name) == column_key(name)]
    return found[0] if len(found) == 1 else None
