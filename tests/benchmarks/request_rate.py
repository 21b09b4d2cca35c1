"""How exactly two web processes hold one request rate, how quickly they refuse, and what the checks cost a request.

python -m tests.benchmarks.request_rate      (under two minutes, most of it waiting for a minute to begin)
"""

import os
import re
import tempfile
import time
import timeit
from http.client import HTTPConnection
from pathlib import Path
from statistics import median

from tests.running import server


def flood(ports):
    connections, seconds = [HTTPConnection("127.0.0.1", port) for port in ports], {200: [], 429: []}
    time.sleep(60 - time.time() % 60)
    minute = time.time() // 60
    for n in range(4000):
        connection, began = connections[n % len(ports)], time.perf_counter()
        connection.request("GET", "/signed-in/")
        answer = connection.getresponse()
        answer.read()
        seconds[answer.status].append(time.perf_counter() - began)
    assert time.time() // 60 == minute, "The machine is too busy to send them within one minute."
    print(f"{len(seconds[200])} of 4000 admitted at a limit of 3000; a refusal in {median(seconds[429]) * 1000:.1f} ms")


def cost():
    import django

    django.setup()
    from facedb.access.roles import awaiting_second_factor
    from facedb.models import User
    from facedb.views.rate import Tally

    tally, user = Tally(), User.objects.create_user("annotator")
    for name, step in {
        "counting a request, with the shared writes": lambda: tally.admits("annotator", 3000, 1),
        "the API's check for a required second factor": lambda: awaiting_second_factor(user).exists(),
    }.items():
        print(f"{name}: {timeit.timeit(step, number=1000, timer=time.process_time):.3f} CPU ms")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        with server("serve", folder, "--no-workers") as first, server("serve", folder, "--no-workers") as second:
            flood([int(re.search(r"ready at \S+:(\d+)", printed)[1]) for printed in (first, second)])
        os.environ.pop("DATABASE_URL", None)
        os.environ.update(FACEDB_DATA_DIR=str(folder / "data"), DJANGO_SETTINGS_MODULE="facedb.settings")
        cost()
