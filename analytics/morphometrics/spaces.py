"""A shape space as one file, from which new subjects get scores on the same axes. It holds arrays, and no code."""

import io
import json
import zipfile
from dataclasses import dataclass
from typing import Any

import numpy as np

from analytics.arrays import FloatArray, IntArray
from analytics.attachments import SPACE_FILE, Attachment
from analytics.errors import NotEstimable
from analytics.geometry.procrustes import Consensus
from analytics.morphometrics.components import Axes
from analytics.morphometrics.embeddings import Embedding
from analytics.morphometrics.features import Adjustment, Described, Recipe
from analytics.morphometrics.shapes import Kind

FILE, FORMAT = SPACE_FILE, 1
MAX_BYTES = 500_000_000


@dataclass(frozen=True)
class Space:
    """sites: the landmarks or columns that it takes. vertices: their places on the mask, if it takes dense fits.

    scores: of the subjects that it was learned from, on the axes that `labels` name.
    """

    title: str
    kind: Kind
    unit: str
    sites: list[str]
    vertices: IntArray | None
    recipe: Recipe
    axes: Axes
    embedding: Embedding | None
    labels: list[str]
    scores: FloatArray

    def project(self, values: FloatArray) -> FloatArray:
        scores = self.axes.scores(values)
        return self.embedding.project(scores) if self.embedding else scores


def stored(
    title: str,
    described: Described,
    axes: Axes,
    labels: list[str],
    scores: FloatArray,
    embedding: Embedding | None = None,
) -> Attachment:
    shapes, recipe, consensus = described.shapes, described.recipe, described.recipe.consensus
    about = {
        "format": FORMAT,
        "title": title,
        "kind": shapes.kind,
        "unit": shapes.cohort.unit,
        "sites": shapes.names,
        "labels": labels,
        "features": recipe.features,
        "size": recipe.size,
        "terms": recipe.adjustment.terms,
        "fit": consensus and [consensus.method, consensus.gain],
        "embedding": embedding and [embedding.method, embedding.n_neighbours, len(embedding.arrays)],
    }
    arrays: dict[str, Any] = {
        "about": np.frombuffer(json.dumps(about).encode(), np.uint8),
        "elements": recipe.elements,
        "term_centre": recipe.adjustment.centre,
        "slopes": recipe.adjustment.slopes,
        "centre": axes.centre,
        "vectors": axes.vectors,
        "scores": scores,
    }
    arrays |= {"mean": consensus.mean, "weights": consensus.weights} if consensus else {}
    arrays |= {} if shapes.vertices is None else {"vertices": shapes.vertices}
    arrays |= {f"embedding_{i}": each for i, each in enumerate(embedding.arrays if embedding else ())}
    np.savez(packed := io.BytesIO(), **arrays)
    words = "This space, into which new subjects can be projected."
    return Attachment(FILE, words, packed.getvalue(), shapes.shows_faces)


def read_space(data: bytes) -> Space:
    try:
        if sum(each.file_size for each in zipfile.ZipFile(io.BytesIO(data)).filelist) > MAX_BYTES:
            raise ValueError
        with np.load(io.BytesIO(data), allow_pickle=False) as packed:
            arrays = dict(packed)
        about = json.loads(arrays["about"].tobytes())
        if about["format"] != FORMAT:
            raise ValueError
        fit, embedded = about["fit"], about["embedding"]
        consensus = fit and Consensus(fit[0], arrays["mean"], arrays["weights"], fit[1])
        adjustment = Adjustment([(a, b) for a, b in about["terms"]], arrays["term_centre"], arrays["slopes"])
        return Space(
            about["title"],
            about["kind"],
            about["unit"],
            about["sites"],
            arrays.get("vertices"),
            Recipe(about["features"], consensus, arrays["elements"], about["size"], adjustment),
            Axes(arrays["centre"], arrays["vectors"]),
            embedded
            and Embedding(embedded[0], embedded[1], tuple(arrays[f"embedding_{i}"] for i in range(embedded[2]))),
            about["labels"],
            arrays["scores"],
        )
    except (ValueError, KeyError, TypeError, zipfile.BadZipFile) as error:
        raise NotEstimable(f"That is not a {FILE} that this version of FaceDB wrote.") from error
