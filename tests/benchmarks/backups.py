"""Back up 500,000 annotations and 2 GB of files on SQLite, and restore them on PostgreSQL.

python -m tests.benchmarks.backups [ANNOTATIONS [GB]]
"""

import os
import sqlite3
import subprocess
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path

from tests.operations import servers
from tests.operations.installation import Installation


def enlarge(site, n_annotations, n_bytes):
    """Repeat one annotation with random points, and make the staged file a large one."""
    with closing(sqlite3.connect(site.data / "facedb.sqlite3")) as database, database:
        columns = [f'"{row[1]}"' for row in database.execute("PRAGMA table_info(facedb_annotation)")]
        own = {'"id"': "lower(hex(randomblob(16)))", '"points"': "randomblob(68 * 12)"}
        own |= {'"repeat"': "10 + n % 1000", '"frame"': "n / 1000", '"statuses"': "zeroblob(68)", '"radii95"': "NULL"}
        database.execute(
            "WITH RECURSIVE numbers(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < ?) "
            f"INSERT INTO facedb_annotation ({', '.join(columns)}) SELECT {', '.join(own.get(c, c) for c in columns)} "
            "FROM numbers, (SELECT * FROM facedb_annotation LIMIT 1)",
            [n_annotations],
        )
    os.truncate(next(site.data.glob("files/staged/*")), n_bytes)


def timed(site, *arguments):
    began = time.monotonic()
    process = subprocess.Popen([sys.executable, "-m", "facedb", *arguments], env=site.environment)
    _, status, used = os.wait4(process.pid, 0)
    assert status == 0
    cpu, wall = used.ru_utime + used.ru_stime, time.monotonic() - began
    print(f"{arguments[0]}: {wall:.0f} s, {cpu:.0f} CPU s, at most {used.ru_maxrss / 1024:.0f} MB", flush=True)


if __name__ == "__main__":
    n_annotations, n_gb = map(float, [*sys.argv[1:], *["500000", "2"][len(sys.argv) - 1 :]])
    with tempfile.TemporaryDirectory() as folder, servers.postgres() as postgres:
        original, backup = Installation(Path(folder, "original")), Path(folder, "backup")
        original.inside("small_study")
        enlarge(original, n_annotations, int(n_gb * 1e9))
        timed(original, "backup", backup)
        timed(Installation(Path(folder, "restored"), **postgres.new_database()), "restore", backup)
