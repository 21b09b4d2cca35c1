from tests.routes.table import COORDINATORS_OF_A, READERS_OF_A, Route

ROUTES = {
    "scan-asymmetry": Route({"GET": READERS_OF_A}, lambda w: [w.scan_a.pk]),
    "scan-asymmetry-download": Route({"GET": COORDINATORS_OF_A}, lambda w: [w.scan_a.pk, "map.csv"]),
    "api-scan-asymmetry": Route({"GET": READERS_OF_A}, lambda w: [w.scan_a.pk]),
    "api-scan-asymmetry-file": Route({"GET": READERS_OF_A}, lambda w: [w.scan_a.pk, "numbers.csv"]),
}
