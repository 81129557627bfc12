"""Keeps the definitions and templates of `stepwell dev` deployed as their files change."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Sequence
from pathlib import Path
from typing import TypeAlias

from stepwell.client.errors import ApiError
from stepwell.client.results import DeployedProject
from stepwell.embedded.machines import deploy_checked
from stepwell.embedded.projects import LocalClient
from stepwell.embedded.reloading import KEPT, Stamp, stamps_of
from stepwell.files import FileError, definitions_in
from stepwell.project import Project, Settings
from stepwell.project.checking import check_project
from stepwell.project.reading import (
    is_template,
    not_named_by,
    read_source,
    refuse_unknown,
    sources_in,
)
from stepwell_engine.cluster.node import Node
from stepwell_engine.errors import Refused

log = logging.getLogger("stepwell.dev")

Serve: TypeAlias = Callable[[Project], Awaitable[None]]
Show: TypeAlias = Callable[[Project, DeployedProject], None]


class _Source:
    def __init__(self) -> None:
        self.stamps: dict[Path, Stamp] = {}  # Those of the files that were last read.
        self.pending: Project | None = None  # It has been read, but not yet deployed.
        self.deployed = Project()
        self.left_out = False
        self.files_by_machine: dict[str, str] = {}  # As last read, even if it was then refused.

    def read(self, path: Path, settings: Settings) -> None:
        """Raises FileError. The stamps come first, so that an edit during the reading counts."""
        self.pending, before = None, stamps_of([path, *self.stamps])
        try:
            self.pending = read_source(path, settings, "run")
        except FileError as mistake:
            self.stamps = stamps_of(mistake.files) | before
            raise
        self.stamps = stamps_of(self.pending.files) | before
        self.files_by_machine = {each.name: each.source for each in self.pending.machines}


class WatchedSources:
    def __init__(self, paths: Sequence[Path], settings: Settings) -> None:
        """Raises FileError if a template cannot be used, since the fix is often a flag."""
        self._paths, self._settings = paths, settings
        self._sources: dict[Path, _Source] = {}
        self._client: LocalClient | None = None
        templates = Project()
        for path in filter(is_template, self._files()):
            source = self._sources[path] = _Source()
            source.read(path, settings)
            assert source.pending
            check_project(source.pending)
            templates.add(source.pending)
        refuse_unknown(settings, templates)

    def recompile(self) -> None:
        """A Python workflow depends on the modules that it imports, which have been reloaded."""
        for path, source in self._sources.items():
            if path.suffix == ".py":
                source.stamps = {}

    async def refresh(self, node: Node, serve: Serve, show: Show) -> None:
        """Deploy what has changed. `serve` gets all the functions, and `show` each template."""
        self._sources = {path: self._sources.get(path) or _Source() for path in self._files()}
        for path, source in self._sources.items():
            try:
                if not source.stamps or stamps_of(source.stamps) != source.stamps:
                    source.left_out = False
                    await asyncio.to_thread(source.read, path, self._settings)
                if (project := source.pending) and self._has_no_rival(path, source, project):
                    source.pending = None
                    if project.stacks:
                        show(project, await self._deploy_template(node, source, project, serve))
                    else:
                        await _deploy_definitions(node, project)
                    source.deployed = project
            except (ValueError, ApiError, Refused) as mistake:
                log.error("%s\n%s", mistake, KEPT)
        node.catalog.loaded_from = {
            name: file
            for source in self._sources.values()
            if not source.left_out
            for name, file in source.files_by_machine.items()
        }

    async def _deploy_template(
        self, node: Node, source: _Source, project: Project, serve: Serve
    ) -> DeployedProject:
        """Functions go first: a schedule may fire at once, and --aws takes what nobody serves."""
        check_project(project)
        whole = Project()
        for each in self._sources.values():
            whole.add(project if each is source else each.deployed)
        await serve(whole)
        self._client = self._client or LocalClient(node)
        return await self._client.deploy_with_activities(project)

    def _has_no_rival(self, path: Path, source: _Source, project: Project) -> bool:
        names = {machine.name for machine in project.machines}
        for other, rival in self._sources.items():
            taken = names & {machine.name for machine in rival.deployed.machines}
            if taken and other.resolve() != path.resolve():
                if not source.left_out:
                    log.error("Left %s out: %s is already the machine %s.", path, other, min(taken))
                source.left_out = True
                return False
        return True

    def _files(self) -> list[Path]:
        """A template that is being saved or synthesized may be absent for a moment."""
        templates = [path for path, source in self._sources.items() if source.deployed.stacks]
        found = (file for path in self._paths for file in self._sources_in(path, templates))
        return list(dict.fromkeys([*templates, *filter(Path.is_file, found)]))

    @staticmethod
    def _sources_in(path: Path, templates: list[Path]) -> list[Path]:
        """A folder whose template is known need not be searched, and the template read, again."""
        for template in templates:
            if path in (template.parent, template.parent.parent):
                return not_named_by(template, definitions_in(path))
        return sources_in(path)


async def _deploy_definitions(node: Node, project: Project) -> None:
    for machine in project.machines:
        await deploy_checked(node, machine)
        log.info("Deployed %s from %s", machine.name, machine.source)
