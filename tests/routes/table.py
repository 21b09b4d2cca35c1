"""How a route says who may use it. Its address always points at centre A's records."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import wraps

from tests.cast import EVERYONE, MEMBERS

SIGNED_IN = frozenset(EVERYONE)
PUBLIC = SIGNED_IN | {"anonymous"}
STUDY_MEMBERS = frozenset(MEMBERS)
LEAD = frozenset({"coordinator"})
COORDINATORS_OF_A = LEAD | {"coordinator_a"}
COORDINATORS = COORDINATORS_OF_A | {"coordinator_b"}
READERS_OF_A = COORDINATORS_OF_A | {"statistician"}
READERS = COORDINATORS | {"statistician", "statistician_b"}


@dataclass(frozen=True)
class Route:
    """`methods` maps each HTTP method that the route serves to the people it serves. Everyone else is turned away.

    `args(world)` gives the address's arguments, and `data(world)` the body of a write, sent as a form to pages and as
    JSON to the API. `world` is the cast with records at centre A (see `world.py`), and both may add to it.
    """

    methods: dict[str, frozenset[str] | set[str]]
    args: Callable = field(default=lambda world: [])
    data: Callable = field(default=lambda world: {})
    query: Callable = field(default=lambda world: {})
    multipart: bool = False


_SHARED = []


def shared(make):
    """Mark a slow maker of records, which the route test then calls only once for all the routes of its table."""

    @wraps(make)
    def made(world):
        return getattr(world, "made", {}).get(make) or make(world)

    _SHARED.append(make)
    return made


def make_shared(world, table):
    world.made = {}
    for make in _SHARED:
        if make.__module__.endswith(f".{table}"):
            world.made[make] = make(world)
