"""The entities: structure and constraints only. Writes are in `facedb.actions`."""

from facedb.models.analyses import *  # noqa: F403
from facedb.models.annotations import Annotation, PointStatus, Rating, Source, SourceKind
from facedb.models.base import Entity, Guard
from facedb.models.briefs import Brief
from facedb.models.datasets import Dataset, DatasetMember, DatasetScan, Export, MemberState
from facedb.models.erasures import Erasure
from facedb.models.history import AuditEvent
from facedb.models.jobs import Job, JobState, Machine
from facedb.models.model_versions import DenseFit, ModelVersion, Promotion, Verdict
from facedb.models.norms import NormSet
from facedb.models.palsy import Correction, Still, Tracking
from facedb.models.people import ApiToken, RequestCount, User
from facedb.models.protocols import ProtocolVersion, Track
from facedb.models.scans import Quality, Refiling, Scale, ScaleBasis, Scan, ScanFile, ScanKind
from facedb.models.sessions import *  # noqa: F403
from facedb.models.studies import Centre, Membership, Role, Study, WithdrawalPolicy
from facedb.models.subjects import Consent, Covariate, Purpose, Subject, Visit
from facedb.models.training import Evaluation, HeldOutPrediction, SeenSubject, TrainingRun
from facedb.models.transfers import Transfer, TransferMethod
from facedb.models.uploads import Upload, UploadFile, UploadOutcome
