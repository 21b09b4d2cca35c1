"""Deformities with a known size, to plant in any face. Each is on, or towards, the subject's left."""

import numpy as np

from analytics.geometry.anatomy import mirror
from landmarking.mask import load_mask
from landmarking.mesh import Mesh
from landmarking.protocols import load_protocol


def _bump(points, centre, radius_mm):
    return np.exp(-((points - centre) ** 2).sum(axis=1) / (2 * radius_mm**2))


def _ramp(values, start, end):
    share = np.clip((values - start) / (end - start), 0, 1)
    return share**2 * (3 - 2 * share)


def _jaw(points, at):
    # Nothing at subnasale or at the ears, and all of it at pogonion.
    return _ramp(points[:, 1], at["sn"][1], at["pg"][1]) * _ramp(points[:, 2], at["pg"][2] - 100, at["pg"][2])


# name: (the greatest shift in mm, each point's share of it, the region where it is greatest)
DEFORMITIES = {
    "chin": ((8, 0, 0), lambda points, at: _bump(points, at["pg"], 20), "chin"),
    "jaw": ((8, 0, 0), _jaw, "chin"),
    "nose": ((4, 0, 0), lambda points, at: _bump(points, at["prn"], 14), "nose"),
    "swelling": (
        (4.2, 0, 4.2),
        lambda points, at: _bump(points, (at["ex_l"] + at["ch_l"]) / 2 + [14, 0, 0], 15),
        "cheeks",
    ),
    "droop": ((0, -5, 0), lambda points, at: _bump(points, at["ch_l"], 16), "lower_lip"),
    "orbit": ((0, -3, -4), lambda points, at: _bump(points, at["ex_l"] + [-10, 12, 5], 22), "eyes"),
}


def planted(name, points, landmarks):
    """How far the deformity moves each point. Points and {name: landmark} are in mm, along the head's axes."""
    shift, share, _ = DEFORMITIES[name]
    return share(points, landmarks)[:, None] * np.array(shift, dtype=float)


def symmetrised(mesh):
    """The left half of a mesh in the head frame, and its mirror image."""
    used, triangles = np.unique(mesh.triangles[(mesh.vertices[mesh.triangles, 0] > 0).any(axis=1)], return_inverse=True)
    half = np.maximum(mesh.vertices[used], [0, -np.inf, -np.inf])
    return Mesh(np.concatenate([half, mirror(half)]), np.concatenate([triangles, triangles[:, ::-1] + len(half)]))


def deformed_template(name):
    """The mask's own symmetric face with one deformity, which is its own exact dense fit."""
    vertices, protocol = load_mask().vertices, load_protocol("face20")
    return vertices + planted(name, vertices, dict(zip(protocol.names, protocol.template, strict=True)))
