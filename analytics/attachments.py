"""Files that come with a result: what is too large for a table, and what only some of its readers may have."""

import base64
import io
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from analytics.arrays import FloatArray

SPACE_FILE = "space.npz"  # a shape space, which a later run can apply


@dataclass(frozen=True)
class Attachment:
    """shows_faces: a face could be rebuilt from it, so it is only for those who may see the scans themselves.

    Two may share a name, if one shows faces and the other stands in for it. One without a title serves only the page.
    A .csv or .tsv is held as arrays, and written out when it is asked for.
    """

    name: str
    title: str
    content: bytes
    shows_faces: bool = False

    @classmethod
    def of_sheet(
        cls,
        name: str,
        title: str,
        texts: Mapping[str, Sequence[str]],
        names: Sequence[str],
        values: FloatArray,
        *,
        shows_faces: bool = False,
    ) -> Self:
        """texts: the columns that say what each row is. values: (n_rows, len(names))."""
        labels = np.array(list(texts.values()), dtype=str).T
        np.savez(packed := io.BytesIO(), header=np.array([*texts, *names]), labels=labels, values=values)
        return cls(name, title, packed.getvalue(), shows_faces)

    def sheet(self) -> tuple[list[str], np.ndarray, FloatArray]:
        """Return the header, the texts and the values of a .csv or .tsv."""
        with np.load(io.BytesIO(self.content)) as packed:
            return packed["header"].tolist(), packed["labels"], packed["values"]

    def to_dict(self) -> dict[str, Any]:
        return vars(self) | {"content": base64.b64encode(self.content).decode()}

    @classmethod
    def from_dict(cls, data: dict[str, Any]) -> Self:
        return cls(data["name"], data["title"], base64.b64decode(data["content"]), data["shows_faces"])
