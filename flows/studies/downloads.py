"""Public data sets: downloaded on request, checked against their digests, and kept in a cache."""

import hashlib
import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from alignflow.errors import InputError, StorageError
from alignflow.storage.files import redact


@dataclass(frozen=True)
class DataSet:
    """Some files, each with its SHA-256 digest.

    `url` is the folder to download from. Without one, `advice` says how to get the files.
    """

    name: str
    digests: Mapping[str, str]
    url: str | None = None
    advice: str = "Leave out --data to download it."

    def folder(self, data: str | None = None) -> Path:
        """The folder with the files: within `data`, or else in the cache."""
        if data is None:
            return self._download()
        root = Path(data).expanduser()
        folder = root / self.name if (root / self.name).is_dir() else root
        for name, digest in self.digests.items():
            if not (path := folder / name).is_file():
                raise InputError(f"{root / self.name / name}: no such file. {self.advice}")
            if hashlib.sha256(path.read_bytes()).hexdigest() != digest:
                raise InputError(f"{path} differs from the published file. {self.advice}")
        return folder.resolve()

    def _download(self) -> Path:
        import pooch

        if self.url is None:
            raise InputError(f"The {self.name} data cannot be downloaded for you. {self.advice}")
        mirror = os.environ.get("ALIGNFLOW_MIRROR")
        url = f"{mirror.rstrip('/')}/{self.name}/" if mirror else self.url
        cache = Path(os.environ.get("ALIGNFLOW_CACHE") or pooch.os_cache("alignflow")) / self.name
        pooch.get_logger().setLevel("WARNING")  # It would print the address, passwords and all.
        for name, digest in self.digests.items():
            try:
                pooch.retrieve(url + name, f"sha256:{digest}", name, cache)
            except (OSError, ValueError) as error:
                reason = error if isinstance(error, OSError) else "it is not the published file"
                raise StorageError(
                    redact(
                        f"Cannot download {url}{name}: {reason}. Try again, or put the file in "
                        f"DIR/{self.name} and pass --data DIR."
                    )
                ) from None
        return cache.resolve()
