"""Morphologika: sections in square brackets, with comments after an apostrophe."""

import re
from collections.abc import Iterator

from landmarking.errors import UnreadableFile
from landmarking.formats.landmarks import text as txt
from landmarking.formats.landmarks.specimens import Specimens, numbered

START = re.compile(r"^[ \t]*\[(rawpoints|individuals)\]", re.IGNORECASE | re.MULTILINE)


def read(text: str) -> Specimens:
    sections: dict[str, list[txt.Line]] = {}
    section: list[txt.Line] = []
    for line, content in txt.filled_lines(text, ("'", '"')):
        if match := re.fullmatch(r"\[([^\]]*)\](.*)", content):
            if (title := match[1].strip().lower()) in sections:
                raise UnreadableFile(f"Line {line}: it has a second [{title[:40]}].")
            section = sections[title] = []
            content = match[2].partition("'")[0].strip()
        if content:
            section.append((line, content))

    def stated(name: str) -> int:
        if not sections.get(name):
            raise UnreadableFile(f"It has no [{name}].")
        line, content = sections[name][0]
        return txt.count(content.partition("'")[0], line)

    n_specimens, n_landmarks, width = stated("individuals"), stated("landmarks"), stated("dimensions")
    if width not in (2, 3) or not n_specimens * n_landmarks:
        raise UnreadableFile("It holds no landmarks in 2D or 3D.")
    rows = [(line, content.partition("'")[0].strip()) for line, content in sections.get("rawpoints", [])]
    if len(rows) == n_specimens and len(txt.cells(rows[0][1])) == n_landmarks * width:  # a line for each specimen
        points = txt.coordinates(rows, [n_landmarks * width])
    elif len(rows) == n_specimens * n_landmarks:
        points = txt.coordinates(rows, [width])
    else:
        raise UnreadableFile(
            f"It announces {n_specimens} individuals of {n_landmarks} landmarks, "
            f"but [rawpoints] has {len(rows):,} lines and not {n_specimens * n_landmarks:,}."
        )
    points = points.reshape(n_specimens, n_landmarks, width)
    ids = [content for _, content in sections.get("names", [])] or [""] * n_specimens
    if len(ids) != n_specimens:
        raise UnreadableFile(f"It announces {n_specimens} individuals, but [names] has {len(ids)}.")
    columns, notes = _columns(sections, n_specimens)
    notes += txt.without_codes(points)
    return Specimens(ids, numbered(n_landmarks), points, columns, is_named=False, notes=notes)


def _columns(sections: dict[str, list[txt.Line]], n_specimens: int) -> tuple[dict[str, list[str]], tuple[str, ...]]:
    """Labels that do not add up are left out, since any one of them could land on the wrong specimen."""

    def words(name: str) -> list[str]:
        lines = [content for _, content in sections.get(name, [])]
        return [each.strip() for content in lines for each in content.split("\t" if "\t" in content else None) if each]

    labels, values, groups = words("labels"), words("labelvalues"), words("groups")
    columns, faulty = {}, []
    if labels and len(values) == len(labels) * n_specimens:
        columns = {label: values[index :: len(labels)] for index, label in enumerate(labels)}
    elif labels:
        faulty.append("labelvalues")
    sizes = [int(size) if re.fullmatch(r"[0-9]{1,9}", size) else 0 for size in groups[1::2]]
    if sum(sizes) == n_specimens:
        columns["group"] = [name for name, size in zip(groups[::2], sizes, strict=False) for _ in range(size)]
    elif groups:
        faulty.append("groups")
    return columns, tuple(f"Its [{name}] do not match the number of individuals, and are left out." for name in faulty)


def write(specimens: Specimens) -> Iterator[str]:
    specimens = specimens.scaled()
    n_specimens, n_landmarks, width = specimens.points.shape
    ids = [re.sub(r"""['"\[\]]""", "_", txt.one_line(name)) or "NA" for name in specimens.ids]
    yield f"[individuals]\n{n_specimens}\n[landmarks]\n{n_landmarks}\n[dimensions]\n{width}\n[names]\n"
    yield "".join(f"{name}\n" for name in ids)
    if specimens.columns:
        yield f"[labels]\n{' '.join(map(txt.word, specimens.columns))}\n[labelvalues]\n"
        yield "".join(" ".join(map(txt.word, row)) + "\n" for row in zip(*specimens.columns.values(), strict=True))
    yield "[rawpoints]\n"
    for name, block in zip(ids, txt.blocks(specimens.points, gap="NaN"), strict=True):
        yield f"'#{name}\n{block}"
