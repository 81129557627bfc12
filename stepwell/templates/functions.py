"""Reads functions: where their code and layers are, and the settings that they run with."""

import os
from pathlib import Path, PurePosixPath

from stepwell.templates import unpacking
from stepwell.templates.assembly import local_file
from stepwell.templates.resources import LAYERS, Resource
from stepwell_workers.functions import Function

# These are Lambda's own defaults.
TIMEOUT_SECONDS = 3
MEMORY_MB = 128
TIME_ZONE = {"TZ": "UTC"}

_SOURCE_RUNTIMES = ("python", "nodejs", "ruby")  # These run their source, and others need a build.


def read_function(resource: Resource) -> Function | None:
    """A command that serves no function needs neither its code nor its parameters."""
    reading, name = resource.reading, resource.name
    if elsewhere := _elsewhere(resource):
        why = f"its code is {elsewhere}; serve it with --function {name}=..., or use --aws"
        reading.skip("function", resource.label, why)
        return None
    runtime = ""
    with reading.needed_unless(reading.purpose not in ("run", "serve")):
        runtime, handler = resource.text("Runtime") or "provided", resource.text("Handler")
        folder = _code(resource, runtime, handler)
        handler = _in_source(resource, handler, folder)
        environment = TIME_ZONE | _region(resource) | resource.texts("Environment", "Variables")
        if (built := _built(resource)) and built != folder:
            environment = _with_dependencies(environment, runtime, built)
        return Function(
            name,
            str(folder.absolute()),
            handler,
            runtime,
            environment,
            _number(resource, "Timeout") or TIMEOUT_SECONDS,
            _number(resource, "MemorySize") or MEMORY_MB,
            tuple(str(layer.absolute()) for layer in _layers(resource)),
        )
    return Function(name, "", "", runtime)  # It is only to be listed.


def _region(resource: Resource) -> dict[str, str]:
    """On Lambda these are always set, and code that makes an AWS client counts on them."""
    with resource.reading.optional(), resource.stack.located(resource.id):
        return dict.fromkeys(
            ("AWS_REGION", "AWS_DEFAULT_REGION"), resource.stack.ref("AWS::Region")
        )
    return {}


def _elsewhere(resource: Resource) -> str | None:
    """Say where the code is, unless it is here."""
    key, inline = _code_properties(resource)
    with resource.reading.optional():
        if resource.text("PackageType") == "Image":
            return "a container image"
        if resource.written(key) and not (resource.written(*inline) or local_file(resource, key)):
            return "only in S3"
    return None


def _code_properties(resource: Resource) -> tuple[str, tuple[str, ...]]:
    return ("CodeUri", ("InlineCode",)) if resource.sam else ("Code", ("Code", "ZipFile"))


def _code(resource: Resource, runtime: str, handler: str) -> Path:
    key, inline = _code_properties(resource)
    if code := resource.text(*inline):
        return unpacking.inline_code(code, runtime)
    source = local_file(resource, key) or resource.stack.local(".")
    compiled = not runtime.startswith(_SOURCE_RUNTIMES)
    needs_build = compiled or _build_method(resource) in ("esbuild", "makefile")
    executable = source / (handler if runtime == "go1.x" else "bootstrap")
    if needs_build and not executable.is_file() and (built := _built(resource)):
        return built
    return _unpacked(resource, source)


def _built(resource: Resource) -> Path | None:
    """Return the folder that `sam build` made for a function or layer, if there is one."""
    stack = resource.stack
    folder = resource.reading.path.parent.joinpath(".aws-sam", "build", *stack.prefix, resource.id)
    resource.reading.watch(resource.reading.path.parent / ".aws-sam" / "build" / "template.yaml")
    return folder if folder.is_dir() else None


def _build_method(resource: Resource) -> str:
    match resource.raw.get("Metadata"):
        case {"BuildMethod": str(method)}:
            return method
    return ""


def _in_source(resource: Resource, handler: str, folder: Path) -> str:
    """A handler names a file that esbuild writes, and its entry point may be in any folder."""
    match resource.raw.get("Metadata"):
        case {"BuildMethod": "esbuild", "BuildProperties": {"EntryPoints": list(entries)}}:
            module, _, export = handler.rpartition("/")[2].partition(".")
            sources = [PurePosixPath(each) for each in entries if isinstance(each, str)]
            match [each for each in sources if each.stem == module and (folder / each).is_file()]:
                case [source]:
                    return f"{source.with_suffix('')}.{export}"
    return handler


def _with_dependencies(environment: dict[str, str], runtime: str, built: Path) -> dict[str, str]:
    """The source is run, so that edits count, with the libraries that `sam build` installed."""
    python = runtime.startswith("python")
    variable, folder = ("PYTHONPATH", built) if python else ("NODE_PATH", built / "node_modules")
    earlier = environment.get(variable, os.getenv(variable))
    return environment | {
        variable: os.pathsep.join(filter(None, (earlier, str(folder.absolute()))))
    }


def _layers(function: Resource) -> list[Path]:
    reading, folders = function.reading, []
    for at in function.keys("Layers"):
        arn = ""
        with reading.optional():
            arn = function.text("Layers", at)
        if (layer := _local_layer(function, arn)) and (found := _layer_folders(layer)):
            folders += found
        elif arn:
            name = arn.partition(":layer:")[2].partition(":")[0] or arn
            reading.skip("layer", name, "it is not a local folder; install its libraries here")
    return folders


def _local_layer(function: Resource, arn: str) -> Resource | None:
    """Layers are matched by ARN, since one may be passed from stack to stack as a parameter."""
    for stack in (function.stack, *function.reading.stacks):
        for layer in (each for each in stack.resources.values() if each.type in LAYERS):
            with function.reading.optional():
                if layer.value("") == arn:
                    return layer
    return None


def _layer_folders(layer: Resource) -> list[Path]:
    if not (source := local_file(layer, "ContentUri" if layer.sam else "Content")):
        return []
    method, built = _build_method(layer), _built(layer)
    folders = [built] if built else []
    for language in "python", "nodejs":
        if method.startswith(language) and not (source / language).is_dir():
            # `sam build` would move the source into this subfolder.
            return [*folders, unpacking.folder_with_link(language, source.absolute())]
    return folders if built and method == "makefile" else [*folders, _unpacked(layer, source)]


def _unpacked(resource: Resource, source: Path) -> Path:
    if not source.is_file():
        return source
    try:
        return unpacking.archive(resource.reading.watch(source))
    except OSError as problem:
        raise resource.mistake(f"cannot unpack {source}: {problem}") from None


def _number(resource: Resource, name: str) -> int:
    if not (text := resource.text(name) or "0").isdecimal() and not resource.reading.missing:
        raise resource.mistake(f"{name} must be a whole number, not {text}", name)
    return int(text) if text.isdecimal() else 0
