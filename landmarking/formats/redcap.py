"""REDCap's exports, raw or with labels, and its data dictionary."""

import html
import re
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, replace

from landmarking.formats.cells import MISSING, as_code
from landmarking.formats.tables import SHEET_ROWS, Table, column_key, read_table

# Each as a raw export calls it, then as one with labels does.
EVENT = ("redcap_event_name", "event_name")
INSTRUMENT = ("redcap_repeat_instrument", "repeat_instrument")
INSTANCE = ("redcap_repeat_instance", "repeat_instance")
GROUP = ("redcap_data_access_group", "data_access_group")
CHECKED, UNCHECKED = "Checked", "Unchecked"

_DICTIONARY = {  # as downloaded, then as the API gives it
    "name": ("variable_field_name", "field_name"),
    "type": ("field_type",),
    "label": ("field_label",),
    "choices": ("choices_calculations_or_slider_labels", "select_choices_or_calculations"),
}
_FIXED_CHOICES = {"yesno": "1, Yes | 0, No", "truefalse": "1, True | 0, False"}
_RAW_BOX = re.compile(r"(?P<field>\w+?)___(?P<choice>\w+)")
_LABELLED_BOX = re.compile(r"(?P<field>.*?\S)\s*\(choice='?(?P<choice>.*?)'?\)", re.DOTALL)


@dataclass(frozen=True)
class Field:
    label: str
    choices: dict[str, str]  # by code
    is_identifier: bool
    is_checkbox: bool


@dataclass(frozen=True)
class Export:
    """table: with labels for codes, and a column for each group of checkboxes that lists what is ticked.

    labels: what the dictionary calls a column. boxes: for each checkbox's column, its group and its choice.
    perhaps_boxes: columns of 0 and 1 that may be checkboxes whose headings were tidied, or may be questions.
    """

    table: Table
    labels: dict[str, str]
    identifiers: set[str]
    boxes: dict[str, tuple[str, str]]
    perhaps_boxes: frozenset[str] = frozenset()


def read_dictionary(name: str, data: bytes) -> dict[str, Field]:
    expect = {key for keys in _DICTIONARY.values() for key in keys}
    table = read_table(name, data, expect=expect, max_rows=SHEET_ROWS)
    columns = [table.text(table.require(*keys)) for keys in _DICTIONARY.values()]
    flags = table.text("identifier") if table.find("identifier") else [""] * len(table)
    fields = {}
    for variable, kind, label, listed, flag in zip(*columns, flags, strict=True):
        listed = listed if kind in ("radio", "dropdown", "checkbox") else _FIXED_CHOICES.get(kind, "")
        pairs = (choice.partition(",") for choice in listed.split("|") if "," in choice)
        choices = {code.strip(): _plain(text) for code, _, text in pairs}
        fields[column_key(variable)] = Field(_plain(label), choices, flag.casefold() == "y", kind == "checkbox")
    return fields


def read_export(name: str, data: bytes, dictionary: Mapping[str, Field], expect: Collection[str]) -> Export:
    return unfold(read_table(name, data, expect=expect, twins=True, max_rows=SHEET_ROWS), dictionary)


def unfold(table: Table, dictionary: Mapping[str, Field]) -> Export:
    """Any table may be given. Without checkboxes or a dictionary, it stays as it is."""
    by_label = {column_key(field.label): field for field in dictionary.values()}
    export, groups = Export(table, {}, set(), {}), defaultdict(list)
    # Tidying a table's headings makes consent_1 of consent___1. Its 0 is still a box that nobody ticked, and not a no.
    boxes = (f"{name}___{_code(c)}" for name, each in dictionary.items() if each.is_checkbox for c in each.choices)
    untidied = {column_key(box): box for box in boxes if column_key(box) not in dictionary}
    for key, heading in list(table.headings.items()):
        raw = _RAW_BOX.fullmatch(heading) or _RAW_BOX.fullmatch(untidied.get(key, ""))
        box = raw or _LABELLED_BOX.fullmatch(heading)
        owner = column_key(box["field"]) if box else key
        if field := dictionary.get(owner) or by_label.get(owner):
            export.labels[owner] = field.label
            export.identifiers.update({key, owner} if field.is_identifier else ())
        if box:
            labels = {_code(code): text for code, text in field.choices.items()} if field else {}
            choice = labels.get(box["choice"].lower(), box["choice"]) if raw else box["choice"]
            states = {"": "", "0": UNCHECKED, "unchecked": UNCHECKED, "1": CHECKED, "checked": CHECKED}
            states[choice.casefold()] = states.get(choice.casefold(), CHECKED)
            table = table.with_column(
                key, (states.get(as_code(text).casefold(), text) for text in table.text(key)), heading
            )
            export.boxes[key] = owner, choice
            groups[owner, box["field"]].append(key)
        elif key in dictionary and (choices := dictionary[key].choices):
            table = table.with_column(key, (choices.get(as_code(text), text) for text in table.text(key)), heading)
    for (owner, heading), keys in groups.items():
        if owner not in table.headings:
            choices_of = [export.boxes[key][1] for key in keys]
            rows = zip(*map(table.text, keys), strict=True)
            ticked = (
                "; ".join(c for c, state in zip(choices_of, row, strict=True) if state == CHECKED) for row in rows
            )
            table = table.with_column(owner, ticked, heading)
    known = {*export.boxes, *export.labels}
    return replace(export, table=table, perhaps_boxes=frozenset(_perhaps_boxes(table, known)))


def _perhaps_boxes(table: Table, known: Collection[str]) -> Iterator[str]:
    """A box's code is nearly always a number. Where it is a word, only the rest of the table points to REDCap."""
    is_tidied_export = is_export(table) and not any("___" in heading for heading in table.headings.values())
    for key in table.headings:
        is_named_so = re.search(r"[^_]_\d+$", key) or (is_tidied_export and "_" in key)
        if is_named_so and key not in known and {*map(as_code, table.levels(key)[1])} <= {"0", "1", *MISSING}:
            yield key


def is_export(table: Table) -> bool:
    """Then its first column is the record's id, whatever it is called."""
    has_form = any(heading == "Complete?" or heading.endswith("_complete") for heading in table.headings.values())
    return has_form or bool(table.find(*EVENT, *INSTANCE, *GROUP))


def visit_labels(table: Table, is_visit: list[bool]) -> list[str]:
    """A label for each row from its event and instance: baseline, follow_up, follow_up_2. Empty without either.

    is_visit: which rows say something of a visit. Where two repeating instruments do, their instances are told apart.
    """
    events, instruments, instances = (
        table.text(key) if (key := table.find(*keys)) else [""] * len(table) for keys in (EVENT, INSTRUMENT, INSTANCE)
    )
    instruments = [column_key(unicodedata.normalize("NFKC", name)) for name in instruments]
    is_mixed = len({name for name, counts in zip(instruments, is_visit, strict=True) if name and counts}) > 1
    labels = []
    for event, instrument, instance in zip(events, instruments, map(as_code, instances), strict=True):
        name = column_key(re.sub(r"_arm_\d+[a-z]?$|\(Arm \d+:.{0,500}\)$", "", event))
        parts = [name, instrument * is_mixed, "" if name and instance == "1" else instance]
        labels.append("_".join(filter(None, parts)))
    return labels


def _code(code: str) -> str:
    """In a column's name, a code is in lower case and has _ for a minus."""
    return re.sub(r"\W", "_", code.lower())


def _plain(text: str) -> str:
    """Labels may hold HTML."""
    return " ".join(html.unescape(re.sub(r"</?[a-zA-Z][^>]*>", " ", text)).split())
