"""Python runs this at its start. It gives a cluster's workers the stand-in for the 3D model, at a model's pace."""

import sys
import time

if sys.orig_argv[-1] == "cluster":
    from landmarking import engines

    class Engine:
        def predict(self, scan, protocol):
            from tests.faces import PlantedEngine

            time.sleep(0.3)
            return PlantedEngine().predict(scan, protocol)

    engines.builtin_engine = lambda kind="mesh": Engine()
