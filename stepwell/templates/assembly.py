"""Finds a project's stacks: a template's or a `cdk.out` folder's, and those nested in them."""

import re
from pathlib import Path
from typing import Any

from stepwell.templates.documents import read_document
from stepwell.templates.reading import Reading, mistake
from stepwell.templates.resources import STACKS, Resource
from stepwell.templates.samconfig import saved_values
from stepwell.templates.stacks import Stack

MAX_NESTING = 20

_ENVIRONMENT = re.compile(r"aws://(?:(\d+)|[^/]*)/(?:unknown-region|(.+))")


def open_stacks(reading: Reading, path: Path) -> None:
    """Add every stack to `reading`."""
    if path.name == "cdk.json":
        path = reading.watch(path.parent / _member(path, "output", "cdk.out") / "manifest.json")
        if not path.is_file():
            raise mistake(path.parent, "there is no such folder. Run `cdk synth` first.")
    if path.name == "manifest.json":
        _open_assembly(reading, path)
    else:
        _find_assets(reading, path.parent)
        Stack(reading, path, saved_values(reading, path.parent))
    reading.project.stacks += [stack.name for stack in reading.stacks]
    for stack in reading.stacks:  # The list grows as nested stacks are opened.
        for resource in stack.resources.values():
            if resource.type in STACKS and resource.exists():
                _open_nested(resource)


def local_file(resource: Resource, *route: str) -> Path | None:
    """Return the local file or folder that a property names, or None if it is only in S3."""
    reading, stack = resource.reading, resource.stack
    location = resource.written(*route)
    if isinstance(location, str) and "://" not in location:
        return stack.local(location)
    key = None
    with reading.optional():
        key = resource.text(*route, "S3Key") or resource.text(*route, "Key") or str(location)
    if asset := reading.assets.get(str(key).rpartition("/")[2]):
        return asset
    match resource.raw.get("Metadata"):
        case {"aws:asset:path": str(path)}:
            return stack.local(path)
    return None


def _open_nested(resource: Resource) -> None:
    stack, reading = resource.stack, resource.reading
    if len(stack.prefix) > MAX_NESTING:
        raise resource.mistake(f"stacks are nested more than {MAX_NESTING} deep")
    path = None
    with reading.optional():
        path = local_file(resource, "Location" if resource.sam else "TemplateURL")
    if path:
        stack.nested[resource.id] = Stack(reading, path, {}, resource)
    else:
        reading.skip("stack", resource.label, "its template is not a local file")


def _open_assembly(reading: Reading, manifest: Path, depth: int = 0) -> None:
    folder = manifest.parent
    _find_assets(reading, folder)
    for id, artifact in _member(reading.watch(manifest), "artifacts", {}).items():
        match artifact:
            case {"type": "cdk:cloud-assembly", "properties": {"directoryName": str(name)}}:
                if depth < MAX_NESTING:
                    _open_assembly(reading, folder / name / "manifest.json", depth + 1)
            case {"type": "aws:cloudformation:stack", "properties": {"templateFile": str(name)}}:
                saved = {"AWS::StackName": artifact["properties"].get("stackName", id)}
                if found := _ENVIRONMENT.fullmatch(str(artifact.get("environment"))):
                    named = zip(("AWS::AccountId", "AWS::Region"), found.groups(), strict=True)
                    saved |= {key: value for key, value in named if value}
                Stack(reading, folder / name, saved).prefix = (saved["AWS::StackName"],)


def _find_assets(reading: Reading, folder: Path) -> None:
    for manifest in sorted(folder.glob("*.assets.json")):
        for asset in _member(manifest, "files", {}).values():
            match asset:
                case {"source": {"path": str(path)}, "destinations": dict(destinations)}:
                    for destination in destinations.values():
                        key = str(destination.get("objectKey")).rpartition("/")[2]
                        reading.assets[key] = folder / path


def _member(path: Path, name: str, default: Any) -> Any:
    document = read_document(path).value
    found = document.get(name, default) if isinstance(document, dict) else None
    if not isinstance(found, type(default)):
        raise mistake(path, f"this is not a file that CDK wrote: see its {name!r}")
    return found
