"""A folder of finished replicates, from which a study resumes."""

import json
from pathlib import Path

from mbnma.errors import MbnmaError
from mbnma.results.storage_file import Location, Record, as_path, digest, replacing


class Folder:
    """Each replicate is a JSON file, named by its number and a digest of all else that could change it."""

    def __init__(self, path: Location) -> None:
        self.path = as_path(path)
        try:
            self.path.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise MbnmaError(f"Cannot use {path} as a study's folder: {error.strerror}.") from error

    def read(self, settings: str, number: int) -> Record | None:
        """Return a replicate, if it is here and whole."""
        try:
            checksum, record = json.loads(self._file(settings, number).read_bytes())
        except (OSError, ValueError, TypeError):
            return None
        return record if checksum == digest([settings, number, record]) else None

    def keep(self, settings: str, number: int, record: Record) -> None:
        with replacing(self._file(settings, number)) as temporary:
            temporary.write_text(json.dumps([digest([settings, number, record]), record]))

    def _file(self, settings: str, number: int) -> Path:
        return self.path / f"replicate-{settings[:16]}-{number:05d}.json"
