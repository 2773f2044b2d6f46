import shutil
from pathlib import Path


def copy_stored_runs(name):
    """Copy tests/stored/format-1/NAME into the working directory, and point its recipes there."""
    shutil.copytree(Path(__file__).parent / "stored" / "format-1" / name, ".", dirs_exist_ok=True)
    for path in Path().rglob("recipe.yaml"):
        path.write_text(path.read_text().replace("/project/", f"{Path.cwd()}/"))
