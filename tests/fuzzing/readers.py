"""Fuzz the readers, guided by their coverage. Anything but a result or one of our refusals is a finding.

    python -m tests.fuzzing.readers FOLDER [TARGET ...] -max_total_time=3600

Options with one dash are libFuzzer's. FOLDER keeps the corpus for the next run, and the findings: each with its
traceback, and libFuzzer's own for a crash, a hang or too much memory. A corpus file's first byte picks its target.
"""

import json
import logging
import random
import re
import signal
import sys
import traceback
import warnings
from contextlib import suppress
from pathlib import Path

import atheris

# The engines read no files, and are slow to instrument.
ROOT = Path(__file__).parents[2]
ENGINES = [path for path in (ROOT / "landmarking/engines").rglob("*.py") if path.stem != "model_file"]
UNGUIDED = [".".join(path.relative_to(ROOT).with_suffix("").parts) for path in ENGINES]
with atheris.instrument_imports(include=["landmarking", "facedb"], exclude=UNGUIDED):
    from tests.fuzzing.targets import REFUSALS, TARGETS

SLOW_SECONDS = 3  # of CPU, for a file of at most MAX_BYTES
MAX_BYTES = 120_000
NAMES = list(TARGETS)
NUMBERS = (
    b"0 -1 1e308 1e-320 1e11 nan inf 255 65536 999999999 2147483648 99999999999999999999 \xc2\xb2 \xd9\xa3".split()
)
VALUES = [None, True, 0, -1, 0.5, 2**31, 10**400, 1e308, "", "a", "\0", "\ud800", [], {}, [[]], [None] * 3, {"a": 1}]


def mutate(data, max_size, seed):
    """libFuzzer changes bytes. Numbers, lines, JSON values and long runs reach what that seldom does."""
    head, body, rng = data[:1], data[1:], random.Random(seed)
    choice = rng.random()
    if choice < 0.25 and body.startswith(b"{"):
        with suppress(ValueError, RecursionError):
            body = json.dumps(_changed(json.loads(body), rng)).encode()
    elif choice < 0.4 and (numbers := list(re.finditer(rb"-?[\d.]+", body[:5000]))):
        start, end = rng.choice(numbers).span()
        body = body[:start] + rng.choice(NUMBERS) + body[end:]
    elif choice < 0.5 and (parts := re.split(rng.choice([rb"(?<=\n)", rb"(?<=[,\n ])"]), body)):
        parts[rng.randrange(len(parts))] = rng.choice([b"", b",", rng.choice(parts)])
        body = b"".join(parts)
    elif choice < 0.51:  # shows a pattern or a loop whose time grows with the square
        at = rng.randrange(len(body) + 1)
        run = rng.choice([b" ", b"\n", b"1", b"a", b",", b"[", body[at : at + rng.randint(1, 8)] or b"."])
        body = body[:at] + run * (100_000 // len(run)) + body[at:]
    else:
        body = atheris.Mutate(body, min(max_size, len(body) + 100))
    return (head + body)[:max_size]


def _changed(value, rng):
    if not value or not isinstance(value, dict | list) or rng.random() < 0.15:
        return rng.choice(VALUES)
    key = rng.choice(list(value) if isinstance(value, dict) else range(len(value)))
    if rng.random() < 0.1:
        del value[key]
    else:
        value[key] = _changed(value[key], rng)
    return value


class TooSlow(BaseException):
    """No reader may catch it."""


def _too_slow(*_):
    raise TooSlow


def main():
    folder, *chosen = (each for each in sys.argv[1:] if not each.startswith("-"))
    corpus, findings = Path(folder, "corpus"), Path(folder, "findings")
    corpus.mkdir(parents=True, exist_ok=True)
    findings.mkdir(exist_ok=True)
    warnings.simplefilter("ignore")
    logging.disable()
    wanted = {bytes([NAMES.index(name)]): name for name in chosen or NAMES}
    for head, name in wanted.items():
        read, seeds = TARGETS[name]
        for number, seed in enumerate(seeds()):
            read(seed)  # a seed that is refused would leave most of its reader untried
            (corpus / f"{name}-{number}").write_bytes(head + seed)

    def report(name, what, data, text):
        if not (path := findings / f"{name}-{what}").exists():
            path.write_bytes(data)
            Path(f"{path}.txt").write_text(text, errors="replace")

    signal.signal(signal.SIGPROF, _too_slow)

    def try_one(data):
        if not (name := wanted.get(data[:1])):
            return
        signal.setitimer(signal.ITIMER_PROF, SLOW_SECONDS)
        try:
            TARGETS[name][0](data[1:])
        except KeyboardInterrupt:
            raise
        except REFUSALS:
            pass
        except BaseException as error:
            ours = [
                frame
                for frame in traceback.extract_tb(error.__traceback__)
                if frame.filename.startswith(
                    (f"{ROOT}/landmarking", f"{ROOT}/facedb", f"{ROOT}/analytics", f"{ROOT}/tests/fuzzing/targets")
                )
            ]
            report(name, f"{type(error).__name__}-{ours[-1].name}-{ours[-1].lineno}", data[1:], traceback.format_exc())
        finally:
            signal.setitimer(signal.ITIMER_PROF, 0)

    limits = [
        f"-max_len={MAX_BYTES}",
        "-len_control=0",
        "-timeout=120",
        "-rss_limit_mb=4000",
        "-entropic_scale_per_exec_time=1",
    ]
    options = [*limits, f"-artifact_prefix={findings}/", *(each for each in sys.argv if each.startswith("-"))]
    atheris.Setup([sys.argv[0], str(corpus), *options], try_one, custom_mutator=mutate)
    atheris.Fuzz()


if __name__ == "__main__":
    main()
