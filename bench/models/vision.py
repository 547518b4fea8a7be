"""Image models, exported from PyTorch."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
import torchvision

from .exporting import BATCH, Exporter, export, settle_norms
from .samples import photos, picture
from .store import Feed

ANY_IMAGE = {0: "batch", 2: "height", 3: "width"}


def seeded(name: str, exercise: Callable[[Any], object], **options: Any) -> Any:
    """A torchvision model with random weights."""
    torch.manual_seed(0)
    model = torchvision.models.get_model(name, weights=None, **options)
    settle_norms(model, exercise)
    return model


def on_photos(model: Any) -> object:
    return model(torch.from_numpy(photos(4)))


def detector(name: str, path: Path, **options: Any) -> list[Feed]:
    sizes = {"astronaut": (320, 320), "coffee": (300, 420), "chelsea": (280, 400)}
    pictures = [picture(subject, *size) for subject, size in sizes.items()]
    images = list(map(torch.from_numpy, pictures))
    model = seeded(name, lambda model: model(images), weights_backbone=None, **options)

    def detect(image: Any) -> Any:
        [found] = model([image])
        return found["boxes"], found["scores"], found["labels"]

    export("torchscript", model, path, {"image": pictures[0]}, [{1: "height", 2: "width"}], detect)
    return [{"image": image} for image in pictures[:2]]


def ssdlite(path: Path) -> list[Feed]:
    # Few detections, so that no two scores are within a rounding of each other.
    options = {"num_classes": 21, "score_thresh": 0.1, "detections_per_img": 20}
    return detector("ssdlite320_mobilenet_v3_large", path, **options)


def faster_rcnn(path: Path) -> list[Feed]:
    options = {"num_classes": 11, "box_detections_per_img": 20}
    return detector("fasterrcnn_mobilenet_v3_large_320_fpn", path, **options)


def classifier(name: str, exporter: Exporter, path: Path) -> list[Feed]:
    export(exporter, seeded(name, on_photos), path, {"image": photos(2)}, [BATCH])
    return [{"image": photos(batch)} for batch in (1, 3)]


def mobilenet_v3(path: Path) -> list[Feed]:
    return classifier("mobilenet_v3_large", "dynamo", path)


def efficientnet(path: Path) -> list[Feed]:
    return classifier("efficientnet_b0", "torchscript", path)


def convnext(path: Path) -> list[Feed]:
    return classifier("convnext_tiny", "dynamo", path)


def swin(path: Path) -> list[Feed]:
    return classifier("swin_t", "torchscript", path)


def from_timm(name: str, path: Path) -> list[Feed]:
    import timm

    model = timm.create_model(name, pretrained=True)
    export("torchscript", model, path, {"image": photos(2)}, [BATCH])
    return [{"image": photos(batch)} for batch in (1, 3)]


def resnet18(path: Path) -> list[Feed]:
    return from_timm("resnet18.a1_in1k", path)


def resnet50(path: Path) -> list[Feed]:
    return from_timm("resnet50.a1_in1k", path)


def mobilenet_v2(path: Path) -> list[Feed]:
    return from_timm("mobilenetv2_100.ra_in1k", path)


def vit(path: Path) -> list[Feed]:
    import transformers

    repo = "google/vit-base-patch16-224"
    model = transformers.AutoModelForImageClassification.from_pretrained(repo)
    cases = [{"image": photos(batch)} for batch in (1, 2)]
    export("torchscript", model, path, cases[1], [BATCH], lambda image: model(image)[0])
    return cases


def deeplab(path: Path) -> list[Feed]:
    model = seeded("deeplabv3_mobilenet_v3_large", on_photos, weights_backbone=None)
    cases = [{"image": photos(1, 384, 384)}, {"image": photos(2, 161, 230)}]
    export("dynamo", model, path, cases[1], [ANY_IMAGE], lambda image: model(image)["out"])
    return cases


def detr(path: Path) -> list[Feed]:
    import transformers

    model = transformers.AutoModelForObjectDetection.from_pretrained("facebook/detr-resnet-50")
    cases = [{"image": photos(1, 384, 512)}, {"image": photos(2, 200, 263)}]
    export("torchscript", model, path, cases[1], [ANY_IMAGE], lambda image: model(image)[:2])
    return cases


def dinov2(path: Path) -> list[Feed]:
    import transformers

    model = transformers.AutoModel.from_pretrained("facebook/dinov2-small")
    cases = [{"image": photos(1)}, {"image": photos(2, 126, 182)}]
    export("dynamo", model, path, cases[1], [ANY_IMAGE], lambda image: model(image)[0])
    return cases
