"""Small datasets in the own-data format, and a recipe that trains on them in a few steps.

tests/stored/format-1/own-data was written from these by release 0.1.
"""

from pathlib import Path

from PIL import Image, ImageDraw

COLORS = ["red", "blue"]
PHOTO_HEADER = "image,question,answer"
TABLE_HEADER = "table,question,answer"


def build_recipe(task="photos", **task_options):
    if task == "photos" and "features" not in task_options:
        task_options["extraction"] = {"backbone": "pixels", "size": [16, 16]}
    model = {"name": "question-only", "embedding": 2, "hidden": 2}
    return {"task": {"name": task, **task_options}, "model": model, "train": {"steps": 2, "checks": 1}}


def write_rows(path, header, rows):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text("\n".join([header, *rows]) + "\n")


def write_photos(directory, indices, shade=0):
    """Write data/DIRECTORY/N.png, no two alike, and return their rows."""
    Path("data", directory).mkdir(parents=True, exist_ok=True)
    for index in indices:
        color = (255, index, shade) if index % 2 == 0 else (shade, index, 255)
        Image.new("RGB", (4, 4), color).save(f"data/{directory}/{index}.png")
    return [f"{directory}/{index}.png,What color is it?,{COLORS[index % 2]}" for index in indices]


def write_table_questions(name, count):
    """Write data/NAME.csv, and return `count` rows about it."""
    write_rows(f"data/{name}.csv", "city,size", [f"{name}{index},{index}" for index in range(count)])
    return [f"{name}.csv,How large is {name}{index}?,{index % 2}" for index in range(count)]


def write_drawing(path, color, offset=0):
    """A square on a transparent background, whose hidden color is black."""
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    image = Image.new("RGBA", (16, 16))
    ImageDraw.Draw(image).rectangle([2 + offset, 2, 6 + offset, 6], color)
    image.save(path)


def write_drawings():
    for index in range(8):
        write_drawing(f"data/drawings/{index}.png", "black", index)
    write_rows("data/questions.csv", PHOTO_HEADER, [f"{index}.png,Where is it?,{index // 4}" for index in range(8)])


def write_days(day_count):
    rows = [row for day in range(1, day_count + 1) for row in write_photos(f"day{day}", range(40), day)]
    write_rows("data/questions.csv", PHOTO_HEADER, rows)


def write_tables(table_count):
    counts = [60, 1, *[5] * 8][:table_count]
    rows = [row for index, count in enumerate(counts) for row in write_table_questions(f"t{index}x", count)]
    write_rows("data/questions.csv", TABLE_HEADER, rows)
