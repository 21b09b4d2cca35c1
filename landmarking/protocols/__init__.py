"""Landmark sets, as data. The built-in ones are the JSON files in this folder."""

import json
from dataclasses import asdict, dataclass
from functools import cache
from pathlib import Path
from typing import Any, Self

FOLDER = Path(__file__).parent


@dataclass(frozen=True)
class Landmark:
    name: str
    label: str
    definition: str
    # Its place on the mask's template, in mm. That is all a mesh landmark needs to be found on every scan.
    template_point: tuple[float, float, float] | None = None


@dataclass(frozen=True)
class Protocol:
    name: str
    scan_kinds: tuple[str, ...]
    landmarks: tuple[Landmark, ...]
    pairs: tuple[tuple[str, str], ...]  # (left, right)

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(landmark.name for landmark in self.landmarks)

    @property
    def mirror_order(self) -> list[int]:
        """For each landmark, the index of its twin on the other side, or its own."""
        twins = dict(self.pairs) | {right: left for left, right in self.pairs}
        return [self.names.index(twins.get(name, name)) for name in self.names]

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_dict(cls, data: dict[str, Any]) -> Self:
        landmarks = []
        for entry in data["landmarks"]:
            point = entry.get("template_point")
            landmarks.append(Landmark(**entry | {"template_point": point and tuple(point)}))
        pairs = tuple((left, right) for left, right in data["pairs"])
        return cls(data["name"], tuple(data["scan_kinds"]), tuple(landmarks), pairs)


def builtin_protocols() -> list[str]:
    return sorted(path.stem for path in FOLDER.glob("*.json"))


@cache
def load_protocol(name: str) -> Protocol:
    if name not in builtin_protocols():
        raise ValueError(f"There is no protocol '{name}'. Choose from {', '.join(builtin_protocols())}.")
    return Protocol.from_dict(json.loads((FOLDER / f"{name}.json").read_text(encoding="utf-8")))
