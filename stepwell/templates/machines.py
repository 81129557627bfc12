"""Reads state machines, with their versions and aliases, and activities."""

import json
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, cast

from msgspec.structs import replace

from stepwell.files import DefinitionFile, FileError, read_text
from stepwell.project import Activity, Machine, MachineType
from stepwell.templates.assembly import local_file
from stepwell.templates.documents import LenientReader, parse_document
from stepwell.templates.resources import ALIAS, MACHINES, VERSION, Resource
from stepwell_engine.asl.document import Place
from stepwell_engine.catalog.arns import DEFAULT_ACCOUNT, DEFAULT_REGION, check_name
from stepwell_engine.errors import Refused

_PLACEHOLDER = re.compile(r"\$\{([^{}]++)\}")
_RESOURCE = re.compile(r'("Resource"\s*:\s*")([\w-]++)(?=")')
_ANY_LOG_GROUP = f"arn:aws:logs:{DEFAULT_REGION}:{DEFAULT_ACCOUNT}:log-group:stepwell:*"


def read_machines(resources: list[Resource]) -> list[Machine]:
    found = (_read_machine(each) for each in resources if each.type in MACHINES)
    machines = {machine.name: machine for machine in found if machine}
    for resource in resources:
        if resource.type in (VERSION, ALIAS):
            name, _, alias = resource.value("").partition(":stateMachine:")[2].partition(":")
            if name not in machines:
                why = "its machine is not in this project"
                resource.reading.skip("alias" if alias else "version", resource.label, why)
                continue
            aliases = (*machines[name].aliases, alias) if alias else machines[name].aliases
            machines[name] = replace(machines[name], publish=True, aliases=aliases)
            _note_gradual_move(resource)
    return list(machines.values())


def read_activity(resource: Resource) -> Activity:
    return Activity(_name(resource), _tags(resource))


def _read_machine(resource: Resource) -> Machine | None:
    sam, settings = resource.sam, resource.reading.settings
    if not (definition := _definition(resource)):
        resource.reading.skip("machine", resource.label, "its definition is only in S3")
        return None
    type = resource.text(type_property := "Type" if sam else "StateMachineType") or "STANDARD"
    if type not in ("STANDARD", "EXPRESS"):
        raise resource.mistake(f"the type {type} is neither STANDARD nor EXPRESS", type_property)
    alias = resource.text("AutoPublishAlias")
    _note_gradual_move(resource)
    return Machine(
        _name(resource),
        str(definition[0]),
        definition[1],
        cast(MachineType, type),
        _tags(resource) | settings.tags,
        _configuration(resource),
        bool(alias),
        (alias,) if alias else (),
    )


def _name(resource: Resource) -> str:
    try:
        return check_name(resource.name)
    except Refused as refusal:
        raise resource.mistake(refusal.message, resource.shape.name_property) from None


def _definition(resource: Resource) -> tuple[Path, DefinitionFile] | None:
    """Return the definition as JSON, and the file in which its mistakes are to be shown."""
    stack, values = resource.stack, _Substitutions(resource)
    properties = stack.place.find(("Resources", resource.id, "Properties"))
    path = stack.path
    if resource.written("Definition") is not None:
        place = properties.find(("Definition",))
        text = values.fill(json.dumps(resource.get("Definition"), ensure_ascii=False, indent=1))
    elif resource.written("DefinitionString") is not None:
        string = properties.find(("DefinitionString",))
        place = Place(string.line, string.column)
        text = values.fill(resource.text("DefinitionString"))
    elif resource.written(key := "DefinitionUri" if resource.sam else "DefinitionS3Location"):
        if not (file := local_file(resource, key)):
            return None
        path = resource.reading.watch(file)
        text, place = _from_file(resource, path, values)
    else:
        raise resource.mistake("a state machine needs a definition")
    return path, DefinitionFile(_with_function_arns(resource, text), "", place)


def _from_file(resource: Resource, path: Path, values: "_Substitutions") -> tuple[str, Place]:
    try:
        original = read_text(path)
    except FileError as problem:
        raise resource.mistake(str(problem), "DefinitionUri") from None
    try:
        text, _, place = parse_document(path, values.fill(original), LenientReader)
    except FileError:
        if original.lstrip().startswith("{"):
            raise
        # A value that is safe in JSON text may break YAML, so it goes in after the conversion.
        text, _, place = parse_document(path, original, LenientReader)
        text = values.fill(text)
    return text, place


class _Substitutions:
    """Fills `${Name}` as CloudFormation does: as raw text, leaving other placeholders alone."""

    def __init__(self, resource: Resource) -> None:
        self._resource = resource
        self._given: Mapping[str, str] = resource.reading.settings.substitutions
        self._declared = resource.keys("DefinitionSubstitutions")

    def fill(self, text: str) -> str:
        """A value may itself hold a placeholder."""
        return self._fill_once(self._fill_once(text))

    def _fill_once(self, text: str) -> str:
        keys = _PLACEHOLDER.findall(text)
        values = {key: self._value(key) for key in dict.fromkeys(keys)}
        self._resource.reading.spend_on_text(sum(len(values[key]) for key in keys))
        return _PLACEHOLDER.sub(lambda found: values[found[1]], text)

    def _value(self, key: str) -> str:
        if key in self._given:
            return self._given[key]
        if key in self._declared:
            return self._resource.text("DefinitionSubstitutions", key)
        if "," in key and all(name in self._declared for name in key.split(",")):
            return ",".join(map(self._value, key.split(",")))
        if re.fullmatch(r"[\w:.-]+", key):
            why = "no substitution has this name, so it stays as it is written"
            self._resource.reading.skip("placeholder", f"${{{key}}}", why)
        return f"${{{key}}}"


def _with_function_arns(resource: Resource, text: str) -> str:
    """A stand-in of no known shape that is a Task's Resource can only be a function's ARN."""
    prefix = f"arn:aws:lambda:{DEFAULT_REGION}:{DEFAULT_ACCOUNT}:function:"
    made_up = resource.reading.made_up
    return _RESOURCE.sub(lambda found: found[1] + prefix * (found[2] in made_up) + found[2], text)


def _tags(resource: Resource) -> dict[str, str]:
    """Tags that only label the machine are left out if they need a parameter that has no value."""
    tags, reading = {}, resource.reading
    for at in resource.keys("Tags"):
        key = at if isinstance(at, str) else resource.text("Tags", at, "Key")
        route = ("Tags", at) if isinstance(at, str) else ("Tags", at, "Value")
        with reading.needed_unless(not key.startswith("stepwell:")):
            if key and resource.get(*route) is not None and not reading.missing:
                tags[key] = resource.text(*route)
    return tags


def _configuration(resource: Resource) -> dict[str, Any]:
    """Return the members of CreateStateMachine. Defaults are sent too, to undo earlier settings."""
    suffix = "" if resource.sam else "Configuration"
    logging: dict[str, Any] = {
        "level": resource.text(f"Logging{suffix}", "Level") or "OFF",
        "includeExecutionData": resource.flag(f"Logging{suffix}", "IncludeExecutionData"),
    }
    if logging["level"] != "OFF":
        route = f"Logging{suffix}", "Destinations", 0, "CloudWatchLogsLogGroup", "LogGroupArn"
        group = _arn_if_known(resource, *route) or _ANY_LOG_GROUP
        logging["destinations"] = [{"cloudWatchLogsLogGroup": {"logGroupArn": group}}]
    tracing = {"enabled": resource.flag(f"Tracing{suffix}", "Enabled")}
    configuration = {"loggingConfiguration": logging, "tracingConfiguration": tracing}
    role = _arn_if_known(resource, "Role" if resource.sam else "RoleArn")
    return configuration | ({"roleArn": role} if role else {})


def _arn_if_known(resource: Resource, *route: str | int) -> str | None:
    """Roles and log groups are only stored and shown, so they are not worth a parameter."""
    with resource.reading.optional():
        arn = resource.text(*route)
        if arn.startswith("arn:") and len(arn) <= 256 and not resource.reading.missing:
            return arn
    return None


def _note_gradual_move(resource: Resource) -> None:
    with resource.reading.optional():
        type = resource.text("DeploymentPreference", "Type")
        if type in ("", "ALL_AT_ONCE") and len(resource.keys("RoutingConfiguration")) < 2:
            return
    why = "the alias moves at once, unless `stepwell deploy --weight` says otherwise"
    resource.reading.skip("roll-out", resource.label, why)
