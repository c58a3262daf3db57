"""Job files: TOML that holds `induce`'s long options, and when to run it."""

import difflib
import hashlib
import os
import tomllib
import zoneinfo
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import TYPE_CHECKING, Any, get_type_hints

from pydantic import TypeAdapter, ValidationError

from alignflow.cluster import Cluster
from alignflow.errors import InputError
from alignflow.pipeline.progress import Progress
from alignflow.pipeline.rerun import Rerun
from alignflow.pipeline.settings import Settings
from alignflow.reading import Reading
from alignflow.search.limits import Limits
from alignflow.storage import files

if TYPE_CHECKING:
    from prefect.schedules import Schedule

_PATHS = ("data", "out", "labels", "test", "region_model")
_HINTS = {"keep": " To limit the number of versions, use keep_versions."}


@dataclass(frozen=True, kw_only=True)
class JobFile:
    data: str
    out: str
    settings: Settings
    name: str = ""
    """Of its Prefect deployment and artifacts. By default it is made from `out`."""
    schedule: str | float | None = None
    timezone: str = "UTC"
    keep_versions: int | None = None
    retries: int = 3
    retry_seconds: float = 10

    def __post_init__(self) -> None:
        for key, least in (("keep_versions", 1), ("retries", 0), ("retry_seconds", 0)):
            if (value := getattr(self, key)) is not None and not least <= value <= 10**6:
                raise InputError(f"{key} is {value}: give a number from {least} to 1,000,000.")
        if f"{self.out}/".startswith(f"{self.data}/"):
            raise InputError("`out` is inside `data`, so runs would read their own results.")
        if files.is_local(self.out) and os.path.isfile(self.out):
            raise InputError(f"{self.out} is a file. Give `out` a folder.")
        if set(self.name) & set("/%&<>"):
            raise InputError(f"name is {self.name!r}: Prefect allows none of / % & < > in a name.")
        if not self.name:
            # Most job files are called job.toml, and two jobs must not share a deployment.
            out = files.redact(self.out)
            words = "".join(filter(str.isalnum, out.rpartition("/")[2]))
            digest = hashlib.sha256(out.encode()).hexdigest()
            object.__setattr__(self, "name", f"{words}-{digest[:6]}")
        self.timetable()

    def rerun(self, cluster: Cluster, progress: Progress) -> Rerun:
        return Rerun(self.data, self.out, self.settings, cluster, progress, self.keep_versions)

    def timetable(self) -> "Schedule | None":
        """The schedule: five cron fields, a number of seconds, or a duration such as `6h`."""
        if self.schedule is None:
            return None
        from dask.utils import parse_timedelta
        from prefect.schedules import Cron, Interval

        if self.timezone not in zoneinfo.available_timezones():
            raise InputError(f"timezone is {self.timezone!r}: give one like 'Europe/London'.")
        text = str(self.schedule).strip()
        try:
            if text.startswith("@") or len(text.split()) == 5:
                return Cron(text, timezone=self.timezone)
            if text[:1].isdigit() and (seconds := parse_timedelta(text)) >= 1:
                # A fixed anchor keeps the times of the runs when `schedule` is restarted.
                anchor = datetime(2020, 1, 1, tzinfo=UTC)
                return Interval(timedelta(seconds=seconds), anchor_date=anchor)
        except (ValueError, LookupError, OverflowError):
            pass
        raise InputError(
            f"schedule is {self.schedule!r}: give a cron expression such as '0 2 * * *', "
            "or an interval such as '30m', '6h' or a number of seconds."
        )


def read_job(path: files.Location) -> JobFile:
    """Read and check a job file. Paths in it start from the file's own folder."""
    content = files.read_bytes(path)
    try:
        options = _checked(_parsed(content))
        folder = files.absolute(path).rpartition("/")[0]
        for key in options.keys() & _PATHS:
            options[key] = _locate(key, options[key], folder)
        own = {key: options.pop(key) for key in options.keys() & get_type_hints(JobFile)}
        return JobFile(settings=Settings.of(**options), **own)
    except InputError as error:
        raise InputError(f"{files.redact(path)}: {files.redact(str(error))}") from None


def _parsed(content: bytes) -> dict[str, Any]:
    try:
        document = tomllib.loads(content.decode("utf-8-sig"))
        repr(document)  # Messages quote the values.
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise InputError(f"It is not TOML in UTF-8: {error}.") from None
    except (ValueError, RecursionError):
        raise InputError("A number is far too long, or a list is nested far too deep.") from None
    return document


def _key_types() -> dict[str, Any]:
    hints = get_type_hints(Reading) | get_type_hints(Limits) | get_type_hints(Settings)
    types = {key: hints[key] for key in Settings.keys()} | get_type_hints(JobFile)  # noqa: SIM118
    del types["settings"], types["overwrite"]  # A job overwrites nothing.
    types |= {key: str | list[str] for key, kind in types.items() if kind == tuple[str, ...]}
    return types | {
        "classic": str | list[int],
        "test": str,
        "region_model": str,
        "offsets": list[int],
    }


def _checked(document: dict[str, Any]) -> dict[str, Any]:
    types, options = _key_types(), {}
    for written, value in document.items():
        key = "types" if written == "type" else written.replace("-", "_")
        if key not in types:
            close = difflib.get_close_matches(key.lower(), types, 1)
            hint = f"Did you mean {close[0]!r}?" if close else "Keys are induce's long options."
            if isinstance(value, dict):
                hint = f"A job file has no sections: remove the line [{written}]."
            raise InputError(f"There is no key {written!r}. {hint}")
        if key in options:
            raise InputError(f"{key} is given twice. Remove one.")
        try:
            options[key] = TypeAdapter(types[key]).validate_python(value, strict=True)
        except ValidationError as error:
            kinds = (fault["msg"].removeprefix("Input should be ") for fault in error.errors())
            wanted = " or ".join(dict.fromkeys(kinds))
            raise InputError(
                f"{written} is {value!r}: give {wanted}.{_HINTS.get(key, '')}"
            ) from None
    for key in ("data", "out"):
        if key not in options:
            raise InputError(f'The key {key!r} is missing. Add a line like {key} = "some/path".')
    return options


def _locate(key: str, url: str, folder: str) -> str:
    if any(each < " " for each in url):
        raise InputError(f"{key} is {url!r}. Put a path with backslashes in single quotes.")
    if not url.strip():
        raise InputError(f"{key} is empty. Give a path or a URL.")
    relative = "://" not in url and not os.path.isabs(os.path.expanduser(url))
    return files.absolute(files.join(folder, url) if relative else url)
