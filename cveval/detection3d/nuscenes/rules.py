"""The classes and limits of the devkit's configuration detection_cvpr_2019."""

# How far from the vehicle each class is scored, in metres.
RANGES = {
    **dict.fromkeys(("car", "truck", "bus", "trailer", "construction_vehicle"), 50),
    **dict.fromkeys(("pedestrian", "motorcycle", "bicycle"), 40),
    **dict.fromkeys(("traffic_cone", "barrier"), 30),
}
CLASSES = tuple(RANGES)
# The label of a bicycle rack, which is kept among the truths until they are filtered.
RACK = len(CLASSES)
_CLASS_OF = {
    **{f"vehicle.{name}": name for name in ("car", "truck", "trailer", "bicycle", "motorcycle")},
    **{
        f"human.pedestrian.{name}": "pedestrian"
        for name in ("adult", "child", "construction_worker", "police_officer")
    },
    "vehicle.bus.bendy": "bus",
    "vehicle.bus.rigid": "bus",
    "vehicle.construction": "construction_vehicle",
    "movable_object.barrier": "barrier",
    "movable_object.trafficcone": "traffic_cone",
}
# By the name of a category. The others are dropped.
LABELS = {category: CLASSES.index(name) for category, name in _CLASS_OF.items()}
LABELS["static_object.bicycle_rack"] = RACK
ATTRIBUTES = (
    *(f"vehicle.{state}" for state in ("moving", "parked", "stopped")),
    *(f"pedestrian.{state}" for state in ("moving", "standing", "sitting_lying_down")),
    *(f"cycle.{state}" for state in ("with_rider", "without_rider")),
    "",
)
MOST_BOXES = 500
# The errors are those of the matches at 2 m.
DISTANCES, AT_2_M = (0.5, 1.0, 2.0, 4.0), 2
# Our name of each error, and the devkit's.
ERRORS = {
    "ATE": "trans_err",
    "ASE": "scale_err",
    "AOE": "orient_err",
    "AVE": "vel_err",
    "AAE": "attr_err",
}
# How many of the errors a class has, if not all.
ERROR_COUNTS = {"traffic_cone": 2, "barrier": 3}
LEAST_RECALL, LEAST_PRECISION, AP_WEIGHT = 0.1, 0.1, 5
