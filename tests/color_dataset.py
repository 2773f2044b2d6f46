"""A dataset of single-color images, and a plugin model of a few weights that learns it."""

from pathlib import Path

from PIL import Image

COLORS = ["red", "blue"]
IMAGE_COUNTS = {"train": 24, "val": 24}
# Row 1 is in neither sample of 8 rows that release 0.1 compared.
UNSAMPLED_IMAGE = "{split}-01.bmp"
EXTRACTION = {"backbone": "pixels", "size": [16, 16]}
PLUGIN = """
import nmn, torch
import color_settings

@nmn.model("mean-color")
class MeanColor(nmn.Model):
    def build(self, vocabularies, sizes, seed):
        self.linear = torch.nn.Linear(3, len(vocabularies["answers"]))

    def forward(self, batch):
        worlds, rows = batch.worlds
        return nmn.Prediction.of(self.linear(worlds.float().mean((1, 2))[rows] / color_settings.SCALE))
"""


def write_image(path, color):
    Image.new("RGB", (4, 4), color).save(path)


def write_dataset():
    """Write data/, and the plugin with the module that it imports, into the working directory."""
    Path("data").mkdir()
    lines = ["image,question,answer,split,type"]
    for split, count in IMAGE_COUNTS.items():
        for index in range(count):
            name, offset = f"{split}-{index:02}.bmp", index + 30 * (split == "val")
            write_image(Path("data", name), (255, offset, 0) if index % 2 == 0 else (0, offset, 255))
            lines.append(f"{name},what color is it?,{COLORS[index % 2]},{split},color")
    Path("data/questions.csv").write_text("\n".join(lines) + "\n")
    Path("mean_color.py").write_text(PLUGIN)
    Path("color_settings.py").write_text("SCALE = 255\n")


def edit_image(split):
    write_image(Path("data", UNSAMPLED_IMAGE.format(split=split)), (255, 99, 0))


def build_recipe(**task_options):
    return {
        "task": {"name": "photos", **(task_options or {"extraction": EXTRACTION})},
        "data": "data",
        "plugins": ["mean_color.py"],
        "train": {"steps": 6, "checks": 2, "batch_size": 8, "learning_rate": 0.5, "holdout": 0},
        "default_arm": "mean-color",
        "arms": {
            "mean-color": {"model": "mean-color"},
            "question-only": {"model": {"name": "question-only", "embedding": 2, "hidden": 2}},
        },
    }
