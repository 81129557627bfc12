"""The state that one reading of a project shares among its stacks."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path
from typing import TYPE_CHECKING

from stepwell.files import FileError
from stepwell.printable import printable
from stepwell.project import Note, Project, Purpose, Settings

if TYPE_CHECKING:
    from stepwell.templates.stacks import Stack

MAX_STEPS = 1_000_000  # References that double at each level must not take for ever.
CHARACTERS_PER_STEP = 64


class Unresolvable(Exception):
    """A value cannot be worked out. The resource that needed it adds the place."""


def mistake(where: object, problem: str) -> FileError:
    return FileError(printable(f"{where}: error: {problem}"))


class Reading:
    def __init__(self, path: Path, settings: Settings, purpose: Purpose) -> None:
        self.path, self.settings, self.purpose = path, settings, purpose
        self.project = Project(files=[path])
        self.stacks: list[Stack] = []
        self.assets: dict[str, Path] = {}  # CDK's files, by the key that each would have in S3.
        self.notes: dict[tuple[str, str], Note] = {}
        self.missing: dict[str, str] = {}  # A message for each parameter that needs a value.
        self.referred_to: set[str] = set()
        self.made_up: set[str] = set()  # The stand-ins for values of which we know no shape.
        self._steps = 0

    def spend(self, steps: int) -> None:
        self._steps += steps
        if self._steps > MAX_STEPS:
            raise mistake(self.path, "the template is too large once its references are expanded")

    def spend_on_text(self, characters: int) -> None:
        self.spend(characters // CHARACTERS_PER_STEP)

    def watch(self, path: Path) -> Path:
        self.project.files.append(path)
        return path

    def given(self, *keys: str) -> str | None:
        """Return the value of --resource for the first of these keys that has one."""
        resources = self.settings.resources
        self.project.known |= {f"resource {key}" for key in keys if key in resources}
        return next((resources[key] for key in keys if key in resources), None)

    def stand_in(self, kind: str, name: str, detail: str) -> None:
        self.notes.setdefault((kind, name), Note("stand-in", kind, name, detail))

    def skip(self, kind: str, name: str, why: str) -> None:
        self.notes[kind, name] = Note("skipped", kind, name, why)

    @contextmanager
    def optional(self) -> Iterator[None]:
        """Work out values that nothing depends on, so that they need no parameter and no note."""
        kept = self.notes, self.missing, self.referred_to
        self.notes, self.missing, self.referred_to = {}, {}, set()
        try:
            with suppress(FileError):
                yield
        finally:
            self.notes, self.missing, self.referred_to = kept

    @contextmanager
    def needed_unless(self, unneeded: bool) -> Iterator[None]:
        with self.optional() if unneeded else nullcontext():
            yield
