"""What the resnet example should give, from the timm library; and made-up pictures to give it."""

from pathlib import Path

import numpy as np
import timm
import torch
import torch.nn.functional as F
from PIL import Image


def picture(width: int, height: int, seed: int) -> Image.Image:
    """Waves of colour, with sharp edges where they wrap round."""
    generator = np.random.default_rng(seed)
    y, x = np.mgrid[:height, :width] / max(width, height)
    planes = [np.sin(a * x + b * y + c * x * y) * 160 + 128 for a, b, c in generator.uniform(-9, 9, (3, 3))]
    return Image.fromarray((np.stack(planes, axis=-1) % 256).astype(np.uint8))


def write_pictures(folder: Path, sizes: list[tuple[int, int]]) -> list[Path]:
    """A data set of two classes, in which the first picture is a PNG and the others are JPEGs."""
    files = [folder / ("cats", "dogs")[i % 2] / f"{i}.{'jpg' if i else 'png'}" for i in range(len(sizes))]
    for seed, (file, (width, height)) in enumerate(zip(files, sizes, strict=True)):
        file.parent.mkdir(parents=True, exist_ok=True)
        picture(width, height, seed).save(file)
    return files


class Reference:
    def __init__(self, name_or_folder: Path | str, dtype: torch.dtype = torch.float32) -> None:
        self.dtype = dtype
        source = "local-dir" if isinstance(name_or_folder, Path) else "hf-hub"
        self.model = timm.create_model(f"{source}:{name_or_folder}", pretrained=True).to(dtype).eval()
        self.transform = timm.data.create_transform(**timm.data.resolve_model_data_config(self.model))

    def batch(self, files: list[Path]) -> torch.Tensor:
        return torch.stack([self.transform(Image.open(file).convert("RGB")) for file in files]).to(self.dtype)

    def logits(self, files: list[Path]) -> torch.Tensor:
        with torch.no_grad():
            return self.model.eval()(self.batch(files))

    def finetune(self, files: list[Path], steps: int, rate: float, freeze: bool = False) -> torch.Tensor:
        """The losses of `finetune --no-augmentation` with all the pictures in one batch, whose order is then moot."""
        classes = sorted({file.parent.name for file in files})
        images, labels = self.batch(files), torch.tensor([classes.index(file.parent.name) for file in files])
        self.model.requires_grad_(not freeze).train(not freeze)
        self.model.reset_classifier(len(classes))
        self.model.to(self.dtype)
        for parameter in self.model.fc.parameters():
            torch.nn.init.zeros_(parameter)
        optimizer = torch.optim.SGD(self.model.parameters(), lr=rate, momentum=0.9)
        schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, steps)
        losses = []
        for _ in range(steps):
            loss = F.cross_entropy(self.model(images), labels)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            schedule.step()
            losses.append(loss.item())
        return torch.tensor(losses)
