"""What PLINK calls a subject, the same in every file that is meant for it."""

import re
from collections.abc import Sequence

from analytics.errors import NotEstimable


def plink_ids(subjects: Sequence[str], centres: Sequence[str], families: Sequence[str]) -> tuple[list[str], list[str]]:
    """Return each subject's FID and IID. Where two centres share a pseudonym, every IID starts with its centre.

    So does every family's FID, where it would otherwise join people who are not of one family at one centre.
    """
    people = [_word(pseudonym) for pseudonym in subjects]
    if len(set(people)) < len(people):
        people = [_word(f"{centre}_{pseudonym}") for centre, pseudonym in zip(centres, subjects, strict=True)]
    if len(set(people)) < len(people):
        raise NotEstimable("Two pseudonyms differ only in their spaces, which PLINK does not allow in an id.")
    rows = list(zip(centres, families, people, strict=True))
    n_families = len({(centre, family) if family else person for centre, family, person in rows})
    for pattern in ("{1}", "{0}_{1}", "family_{0}_{1}"):
        ids = [_word(pattern.format(centre, family)) if family else person for centre, family, person in rows]
        if len(set(ids)) == n_families:
            return ids, people
    raise NotEstimable("Two families' names differ only in their spaces, which PLINK does not allow in an id.")


def _word(text: str) -> str:
    # Spaces would end the id, and a spreadsheet would run what starts with one of these signs.
    return re.sub(r"\s+|^(?=[=+@#-])", "_", text)
