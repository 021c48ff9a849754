"""The classes and label numbering of well-known data sets."""

_VOC = (
    "background, aeroplane, bicycle, bird, boat, bottle, bus, car, cat, chair, cow, "
    "diningtable, dog, horse, motorbike, person, pottedplant, sheep, sofa, train, tvmonitor"
)
_CITYSCAPES = (
    "road, sidewalk, building, wall, fence, pole, traffic light, traffic sign, vegetation, "
    "terrain, sky, person, rider, car, truck, bus, train, motorcycle, bicycle"
)
_ADE20K = (
    "wall, building, sky, floor, tree, ceiling, road, bed, windowpane, grass, cabinet, "
    "sidewalk, person, earth, door, table, mountain, plant, curtain, chair, car, water, "
    "painting, sofa, shelf, house, sea, mirror, rug, field, armchair, seat, fence, desk, rock, "
    "wardrobe, lamp, bathtub, railing, cushion, base, box, column, signboard, chest of drawers, "
    "counter, sand, sink, skyscraper, fireplace, refrigerator, grandstand, path, stairs, "
    "runway, case, pool, pillow, screen door, stairway, river, bridge, bookcase, blind, coffee "
    "table, toilet, flower, book, hill, bench, countertop, stove, palm, kitchen island, "
    "computer, swivel chair, boat, bar, arcade machine, hovel, bus, towel, light, truck, tower, "
    "chandelier, awning, streetlight, booth, television receiver, airplane, dirt track, "
    "apparel, pole, land, bannister, escalator, ottoman, bottle, buffet, poster, stage, van, "
    "ship, fountain, conveyer belt, canopy, washer, plaything, swimming pool, stool, barrel, "
    "basket, waterfall, tent, bag, minibike, cradle, oven, ball, food, step, tank, trade name, "
    "microwave, pot, animal, bicycle, lake, dishwasher, screen, blanket, sculpture, hood, "
    "sconce, vase, traffic light, tray, ashcan, fan, pier, crt screen, plate, monitor, bulletin "
    "board, shower, radiator, glass, clock, flag"
)

CLASS_NAMES = {
    "voc": _VOC.split(", "),
    "cityscapes": _CITYSCAPES.split(", "),
    "ade20k": _ADE20K.split(", "),
}

# The label id of each train id. The other ids, from -1 to 33, are not scored.
CITYSCAPES_LABEL_IDS = (7, 8, 11, 12, 13, 17, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 31, 32, 33)
# The train ids of each category.
CITYSCAPES_CATEGORIES = (
    ("flat", (0, 1)),
    ("construction", (2, 3, 4)),
    ("object", (5, 6, 7)),
    ("nature", (8, 9)),
    ("sky", (10,)),
    ("human", (11, 12)),
    ("vehicle", (13, 14, 15, 16, 17, 18)),
)
# A Cityscapes folder has several files for each image.
CITYSCAPES_SUFFIXES = ("_gtFine_labelIds", "_gtFine_labelTrainIds", "_gtCoarse_labelIds")


def voc_colour(label: int) -> tuple[int, ...]:
    """VOC deals the bits of a label to red, green and blue in turn, from the top bit down."""
    return tuple(
        sum((label >> (3 * turn + channel) & 1) << (7 - turn) for turn in range(3))
        for channel in range(3)
    )
