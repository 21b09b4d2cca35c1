"""A fixed cast of people in a study with centres A and B, and quick ways to give it records."""

import gzip
from uuid import uuid4

import numpy as np

from facedb.actions import annotations
from facedb.models import (
    Centre,
    Consent,
    Membership,
    ProtocolVersion,
    Scale,
    Scan,
    ScanFile,
    SourceKind,
    Study,
    Subject,
    User,
    Visit,
)
from facedb.store import files
from landmarking.formats.ply import ply_bytes
from landmarking.formats.preview import preview_glb
from landmarking.protocols import load_protocol

PASSWORD = "a long test password"

# name: (role, centre); no centre means all of them
MEMBERS = {
    "coordinator": ("coordinator", None),
    "coordinator_a": ("coordinator", "a"),
    "coordinator_b": ("coordinator", "b"),
    "statistician": ("statistician", None),
    "statistician_b": ("statistician", "b"),
    "annotator_a": ("annotator", "a"),
    "annotator_a2": ("annotator", "a"),
    "annotator_b": ("annotator", "b"),
}
# `outsider` leads another study, and `administrator` is a member of none.
EVERYONE = (*MEMBERS, "outsider", "administrator")


class Cast:
    def __init__(self):
        self.study = Study.objects.create(name="Growth study")
        self.a = Centre.objects.create(study=self.study, name="A")
        self.b = Centre.objects.create(study=self.study, name="B")
        self.protocol_version = ProtocolVersion.objects.create(
            study=self.study, name="face20", definition=load_protocol("face20").to_dict()
        )
        self.protocol = self.protocol_version.protocol
        for name in EVERYONE:
            setattr(self, name, User.objects.create_user(name, password=PASSWORD, is_superuser=name == "administrator"))
        for name, (role, centre) in MEMBERS.items():
            at = centre and getattr(self, centre)
            Membership.objects.create(study=self.study, user=getattr(self, name), role=role, centre=at)
        self.other_study = Study.objects.create(name="Another study")
        self.elsewhere = Centre.objects.create(study=self.other_study, name="Elsewhere")
        Membership.objects.create(study=self.other_study, user=self.outsider, role="coordinator")

    def subject(self, pseudonym=None, centre=None, consent=("analysis",), **fields):
        subject, new = Subject.objects.get_or_create(
            centre=centre or self.a, pseudonym=pseudonym or uuid4().hex[:8], defaults=fields
        )
        if new:
            Consent.objects.bulk_create(Consent(subject=subject, purpose=purpose, granted=True) for purpose in consent)
        return subject

    def scan(self, subject=None, centre=None, visit="1", mm_per_unit=1.0, mesh=None, **fields):
        """A scan of a subject (a row or a pseudonym). It has files only if given a mesh."""
        if not isinstance(subject, Subject):
            subject = self.subject(subject, centre)
        if mesh is not None:
            original = ply_bytes(mesh)
            fields = {"file_name": "scan.ply", "sha256": files.put(original), "n_vertices": len(mesh.vertices)} | fields
            preview = gzip.compress(preview_glb(mesh), 1, mtime=0)
            fields |= {"preview_sha256": files.put(preview), "preview_type": "model/gltf-binary"}
        scan = Scan.objects.create(visit=Visit.objects.get_or_create(subject=subject, label=visit)[0], **fields)
        if mesh is not None:
            ScanFile.objects.create(scan=scan, name="scan.ply", sha256=scan.sha256, n_bytes=len(original))
        if mm_per_unit:
            scan.scale = Scale.objects.create(scan=scan, mm_per_unit=mm_per_unit, basis="declared")
            scan.save(update_fields=["scale"])
        return scan

    def release_face(self, subject):
        """Let the coordinator of all centres download it."""
        self.coordinator.memberships.update(may_export_faces=True)
        Consent.objects.create(subject=subject, purpose="sharing", granted=True)

    def annotation(self, scan, source="R1", points=None, protocol_version=None, **options):
        """Points by a source: an account, a model version, or the name of a person without an account."""
        protocol_version = protocol_version or self.protocol_version
        if points is None:
            points = np.random.default_rng(0).normal(0, 30, (len(protocol_version.protocol.names), scan.n_dimensions))
        if isinstance(source, str):
            source = annotations.named_source(self.study, source, SourceKind.PERSON, by=None)
        else:
            source = annotations.source_of(self.study, source)
        annotation = annotations.build(scan, protocol_version, source, points, by=None, **options)
        annotations.store(annotation, by=None)
        return annotation
