"""Data sets of several files, one of them damaged: scored, or refused with a message.

These are the readers whose files only mean something together.
"""

import base64
import io
import tempfile
import warnings
from pathlib import Path
from typing import NamedTuple

from PIL import Image

from cveval import InputError, InputWarning, evaluate_detections
from tests.fuzz import PIECES, TEXT_PIECES, confined, damage

YAML_PIECES = [*b"[ ] { } : - ~ null &a *a ../ ./ / \\ val images labels".split(), b"\n  ", b": "]


class DataSet(NamedTuple):
    # The content of each file by its path.
    files: dict
    gt: str
    pred: str
    # Alternatives. A value that starts with "/" is a path in the data set.
    options: tuple = ({},)


def png(size):
    Image.new("L", size, 1).save(stream := io.BytesIO(), "PNG")
    return stream.getvalue()


PHOTO = png((100, 80))
PHOTOS = {"gt/images/val/a.png": PHOTO, "gt/images/val/b.png": PHOTO}
CORNERS = b"10 10 50 14 48 40 8 36"
FRACTIONS = b"0.1 0.125 0.5 0.175 0.48 0.5 0.08 0.45"
TASK1 = {
    "pred/Task1_ship.txt": b"a 0.9 %s\nb 0.4 %s\n" % (CORNERS, CORNERS),
    "pred/Task1_plane.txt": b"a 0.7 60 10 90 10 90 40 60 40\n",
}
DOTA = {
    "gt/labelTxt/a.txt": b"imagesource:x\ngsd:0.5\n%s ship 0\n%s plane 1\n" % (CORNERS, CORNERS),
    "gt/labelTxt/b.txt": CORNERS + b" ship\n",
}
BOXES = b"image,class,score,xmin,ymin,xmax,ymax\na.png,ship,0.9,10,10,50,40\nb,plane,.4,1,1,9,9\n"
ORIENTED = [{"iou_type": "obb"}, {"iou_type": "obb", "protocol": "dota"}, {}]
ORIENTED += [{"iou_type": "obb", "protocol": "ultralytics"}]
SHAPES = [{}, {"iou_type": "segm"}, {"protocol": "ultralytics"}]
OPEN_IMAGES = {"image_labels": "/labels.csv", "hierarchy": "/tree.json"}
CVAT = (
    b"<annotations><meta><task><labels><label><name>ship</name></label></labels></task></meta>"
    b'<image name="a.png" width="100" height="80">'
    b'<box label="ship" xtl="10" ytl="10" xbr="50" ybr="40" rotation="12" group_id="1">'
    b'<attribute name="difficult">false</attribute><attribute name="score">0.5</attribute></box>'
    b'<ellipse label="plane" cx="70" cy="30" rx="9" ry="5" score="0.4"/>'
    b'<mask label="ship" rle="1, 4, 1" left="7" top="9" width="3" height="2" score="0.3"'
    b' group_id="1"/>'
    b'<points label="ship" points="1,2"/></image><image name="b.png" width="100" height="80"/>'
    b"</annotations>"
)
LABELME = (
    b'{"shapes":[{"label":"ship","points":[[10,10],[50,14],[48,40],[8,36]],"score":0.5,'
    b'"shape_type":"rotation","flags":{"difficult":false}},{"label":"plane","score":0.4,'
    b'"points":[[3,4],[5,5]],"shape_type":"mask","mask":"%s"},'
    b'{"label":"ship","points":[[1,2]],"shape_type":"point"}],'
    b'"imagePath":"a.png","imageWidth":100,"imageHeight":80}' % base64.b64encode(png((3, 2)))
)
DATA_SETS = [
    DataSet(DOTA | TASK1, "gt", "pred", (*ORIENTED, {"gt_format": "dota", "pred_format": "dota"})),
    DataSet(
        DOTA
        | {
            "pred.json": b'[{"image_id":"a","category_id":1,"score":0.9,"rbox":[29,25,40,26,0.1]},'
            b'{"image_id":"b","category_id":2,"score":0.5,"poly":[10,10,50,14,48,40,8,36]},'
            b'{"image_id":"b","category_id":2,"score":0.5,"bbox":[29,25,40,26,6]}]',
            "names.txt": b"plane\nship\nharbor\n",
        },
        "gt",
        "pred.json",
        ({"pred_names": "/names.txt", "angles": "cw-degrees"},),
    ),
    DataSet(
        PHOTOS
        | {
            "gt/data.yaml": b"path: .\nval: [images/val]\nnames:\n  0: ship\n  1: plane\n",
            "gt/labels/val/a.txt": b"0 %s\n1 %s\n" % (FRACTIONS, FRACTIONS),
            "pred/a.txt": b"0 %s 0.9\n1 %s 0.3\n" % (FRACTIONS, FRACTIONS),
        },
        "gt",
        "pred",
        (*ORIENTED, *SHAPES),
    ),
    DataSet(
        PHOTOS
        | {
            "gt/data.yaml": b"test: val.txt\nnc: 2\nkpt_shape: [2, 3]\nkpt_oks_sigmas: [.1, .2]\n",
            "gt/val.txt": b"./images/val/a.png\n./images/val/b.png\n",
            "gt/labels/val/a.txt": b"0 0.5 0.5 0.4 0.4 0.4 0.4 2 0.6 0.6 1\n",
            "pred/a.txt": b"0 0.5 0.5 0.4 0.4 0.4 0.4 0.9 0.6 0.6 0.8 0.7\n",
        },
        "gt/data.yaml",
        "pred",
        ({"split": "test"}, {"split": "test", "iou_type": "keypoints"}),
    ),
    DataSet(
        PHOTOS
        | {
            "gt/labels/val/classes.txt": b"ship\nplane\n",
            "gt/obj.names": b"ship\nplane\n",
            "gt/labels/val/a.txt": b"0 0.3 0.3 0.4 0.4\n1 0.7 0.3 0.2 0.2\n",
            "pred.csv": BOXES,
            "val.txt": b"a 1\nb -1\n",
        },
        "gt/labels/val",
        "pred.csv",
        ({}, {"image_set": "/val.txt"}),
    ),
    DataSet(
        {
            "gt.csv": b"ImageID,LabelName,XMin,XMax,YMin,YMax,IsGroupOf\na,/m/1,.1,.5,.1,.5,0\n"
            b"b,/m/2,.2,.9,.2,.9,1\n",
            "pred.csv": b"ImageID,LabelName,Score,XMin,XMax,YMin,YMax\na,/m/1,.9,.1,.5,.1,.5\n"
            b"b,/m/0,.5,.3,.4,.3,.4\nc,/m/2,.4,.1,.2,.1,.2\n",
            "labels.csv": b"ImageID,Source,LabelName,Confidence\na,v,/m/1,1\nc,v,/m/0,0\n",
            "tree.json": b'{"LabelName":"/m/r","Subcategory":[{"LabelName":"/m/0","Subcategory":'
            b'[{"LabelName":"/m/1"},{"LabelName":"/m/2","Part":[]}]}]}',
        },
        "gt.csv",
        "pred.csv",
        (OPEN_IMAGES, OPEN_IMAGES | {"protocol": "openimages"}, {"image_labels": "none"}),
    ),
    DataSet(
        {
            "gt.csv": b"filename,width,height,class,x,y,w,h\na.png,100,80,ship,10,10,40,30\n",
            "pred.csv": b"image,xmin,ymin,xmax,ymax,confidence,class,name\na,9,9,50,40,.9,0,ship\n",
        },
        "gt.csv",
        "pred.csv",
        ({}, {"box_format": "xywh"}, {"box_format": "cxcywh"}),
    ),
    DataSet({"gt.xml": CVAT, "pred.xml": CVAT}, "gt.xml", "pred.xml", (*SHAPES, *ORIENTED)),
    DataSet({"gt/a.json": LABELME, "pred/a.json": LABELME}, "gt", "pred", (*SHAPES, *ORIENTED)),
]


def trial(rng):
    files, gt, pred, choices = DATA_SETS[rng.integers(len(DATA_SETS))]
    name = str(rng.choice([name for name in files if not name.endswith(".png")]))
    pieces = PIECES.get(Path(name).suffix, TEXT_PIECES)
    pieces = pieces + 2 * YAML_PIECES if name.endswith(".yaml") else pieces
    files = files | {name: damage(rng, files[name], pieces)}
    options = choices[rng.integers(len(choices))]
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings():
        warnings.simplefilter("error")
        warnings.simplefilter("ignore", InputWarning)
        for path, content in files.items():
            Path(folder, path).parent.mkdir(parents=True, exist_ok=True)
            Path(folder, path).write_bytes(content)
        placed = {key: folder * (value[0] == "/") + value for key, value in options.items()}
        try:
            with confined(folder):
                evaluate_detections(Path(folder, gt), Path(folder, pred), threads=1, **placed)
        except InputError:
            return False
        except Exception as error:
            raise AssertionError((name, files[name], options)) from error
    return True
