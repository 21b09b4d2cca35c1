import io
import operator
import os
from concurrent.futures import ThreadPoolExecutor

import pytest

from landmarking.formats.norms_table import read_norms
from landmarking.formats.tables import BadRows
from landmarking.isolation import Lent, ReaderStopped, isolated, lent_file
from tests.landmarking import misbehaving


def test_one_helper_serves_call_after_call_and_threads_get_their_own_answers():
    assert os.getpid() != isolated(os.getpid) == isolated(os.getpid)
    with ThreadPoolExecutor(2) as threads:
        assert list(threads.map(lambda n: isolated(pow, n, 2), range(20))) == [n * n for n in range(20)]


def test_a_refusal_arrives_with_its_rows():
    with pytest.raises(BadRows) as refusal:
        isolated(read_norms, "n.csv", b"measure,age,mean,sd\na,1,2,0\na,2,x,1\n")
    assert [problem.row for problem in refusal.value.problems] == [2, 3]


@pytest.mark.parametrize(
    ("function", "limits", "cause"),
    [
        (misbehaving.crash, {}, "crashed"),
        (misbehaving.hang, {"seconds": 0.1}, "more than 0.1 seconds"),
        (bytearray, {"memory": 10**8}, "more memory"),
    ],
)
def test_a_reader_that_goes_wrong_costs_one_call(function, limits, cause):
    with pytest.raises(ReaderStopped, match=cause):
        isolated(function, 2 * 10**8, **limits)
    assert isolated(abs, -1) == 1


def test_a_helper_that_is_killed_from_outside_does_not_cost_the_file(tmp_path):
    assert isolated(misbehaving.killed_once, tmp_path / "mark") == "read"


def test_a_lent_file_is_read_from_afar_and_its_stores_failure_is_the_callers():
    data = bytes(range(256)) * 1000
    assert isolated(misbehaving.part_of, lent_file(io.BytesIO(data)), 70_000, 9) == (data[70_000:70_009], data[70_009:])
    with pytest.raises(FileNotFoundError):
        isolated(operator.call, Lent(os.stat), "/no/such/file")
