"""The driver's own file system, which needs no JVM."""

import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


class LocalStore:
    def exists(self, path: str) -> bool:
        return Path(path).exists()

    def names(self, path: str) -> list[str]:
        return [child.name for child in Path(path).iterdir()] if Path(path).is_dir() else []

    def delete(self, path: str) -> None:
        target = Path(path)
        if target.is_dir() and not target.is_symlink():
            shutil.rmtree(target)
        else:
            target.unlink(missing_ok=True)

    @contextmanager
    def reading(self, path: str) -> Iterator[Path]:
        yield Path(path)

    @contextmanager
    def writing(self, path: str) -> Iterator[Path]:
        """A file to fill, which then takes the path's place in one step."""
        draft = Path(draft_of(path))
        draft.parent.mkdir(parents=True, exist_ok=True)
        try:
            yield draft
            with draft.open("rb") as file:
                os.fsync(file.fileno())  # or a power cut could leave the new name on an empty file
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)


def draft_of(path: str) -> str:
    """A fresh name beside the path. Parquet readers skip it, for its leading dot."""
    folder, _, name = path.rpartition("/")
    return f"{folder}/.{name}.{uuid.uuid4().hex}"
