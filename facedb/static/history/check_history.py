"""Check a whole history that FaceDB exported. It needs Python 3.9 or later, and nothing else.

usage: python3 check_history.py HISTORY.csv [FINGERPRINT ...]

A fingerprint, NUMBER:DIGEST, is one that you noted earlier. It shows that the history up to that entry is still the
same, and that its end has not been cut off. Do not save the file from a spreadsheet first, which would alter it.
"""

import csv
import hashlib
import sys
from collections.abc import Iterable
from datetime import datetime
from pathlib import Path

DIGESTED = (
    "entry", "event_id", "is_vouched", "created_at", "actor_id", "actor_name", "study_id", "verb", "reason_digest",
    "target_type", "target_id", "centre_id", "subject_id",
)  # fmt: skip


def sha256(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()


def check(rows: Iterable[dict[str, str]], fingerprints: Iterable[str]) -> tuple[str, list[str]]:
    """Return the fingerprint of the last entry, and the faults."""
    faults, owed, previous, entry = [], set(fingerprints), "", 0
    blanked, excused, meanings = {}, set(), dict[str, str]()
    for row in rows:
        expected, entry, note = entry + 1, int(row["entry"]), row["note"]
        # A cell that a spreadsheet would take for a formula starts with an apostrophe.
        line = "|".join([previous, *(row[name].removeprefix("'") for name in DIGESTED)])
        when = datetime.fromisoformat(row["created_at"]).replace(microsecond=0)
        if entry != expected:
            faults.append(f"Entry {entry} stands where entry {expected} should.")
        elif sha256(line) != row["digest"]:
            faults.append(f"Entry {entry} was changed, moved or inserted.")
        elif row["is_vouched"] != "yes":
            faults.append(f"Entry {entry} was not written by FaceDB.")
        elif (row["who"], datetime.fromisoformat(row["when"])) != (row["actor_name"] or "the system", when):
            faults.append(f"The name or time of entry {entry} was changed.")
        elif meanings.setdefault(row["verb"], row["what"]) != row["what"]:
            faults.append(f"Entry {entry} describes {row['verb']} otherwise than an earlier one does.")
        elif row["reason_digest"] and not row["salt"] and note == "(erased)":
            blanked[row["event_id"]] = entry
        elif row["reason_digest"] not in (
            text and sha256(row["salt"] + text) for text in (note, note.removeprefix("'"))
        ):
            faults.append(f"The note of entry {entry} was changed.")
        if row["verb"] == "history.note_erased":
            excused.add(row["target_id"])
        previous = row["digest"]
        owed.discard(f"{entry}:{previous}")
    faults += [f"The note of entry {at} was removed." for event_id, at in blanked.items() if event_id not in excused]
    faults += [f"No entry has the fingerprint {each}." for each in sorted(owed)]
    return f"{entry}:{previous}", faults if entry else ["It has no entries."]


def main(path: str, *fingerprints: str) -> int:
    try:
        with Path(path).open(encoding="utf-8-sig", newline="") as file:
            last, faults = check(csv.DictReader(file, restval=""), fingerprints)
    except (OSError, KeyError, ValueError, csv.Error) as error:
        print(f"This is no whole history as FaceDB exports it ({type(error).__name__}: {error}).")
        return 2
    print("\n".join(faults) or f"Intact. Keep its fingerprint, to check the next export against:\n{last}")
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]) if sys.argv[1:] else __doc__)
