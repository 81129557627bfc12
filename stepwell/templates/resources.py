"""A resource of a template: its properties, its name, and what a reference to it gives."""

import re
from hashlib import blake2b
from typing import TYPE_CHECKING, Any

from stepwell.files import FileError
from stepwell.templates.intrinsics import NO_VALUE, is_call, resolve, text_of, unwrap
from stepwell.templates.reading import mistake
from stepwell.templates.stand_ins import SHAPES, MadeUp, fill, guess, made_up, shape_of
from stepwell_engine.catalog.arns import make_arn

if TYPE_CHECKING:
    from stepwell.templates.stacks import Stack

MACHINES = ("AWS::Serverless::StateMachine", "AWS::StepFunctions::StateMachine")
FUNCTIONS = ("AWS::Serverless::Function", "AWS::Lambda::Function")
ACTIVITIES = ("AWS::StepFunctions::Activity",)
LAYERS = ("AWS::Serverless::LayerVersion", "AWS::Lambda::LayerVersion")
STACKS = ("AWS::Serverless::Application", "AWS::CloudFormation::Stack")
VERSION, ALIAS = "AWS::StepFunctions::StateMachineVersion", "AWS::StepFunctions::StateMachineAlias"
RULE, SCHEDULE = "AWS::Events::Rule", "AWS::Scheduler::Schedule"
OURS = {*MACHINES, *FUNCTIONS, *ACTIVITIES, *LAYERS, *STACKS, VERSION, ALIAS, RULE, SCHEDULE}

STEPS_PER_REFERENCE = 20
MAX_NAME = 64  # This suits functions, machines, rules and schedules alike.

_DYNAMIC_REFERENCE = re.compile(r"\{\{resolve:(ssm|ssm-secure|secretsmanager):([^{}]++)\}\}")
# SAM adds resources whose logical IDs are their owners' with one of these endings.
_GENERATED_TYPES = {"Role": "AWS::IAM::Role", "Api": "AWS::Serverless::Api", "Url": "AWS::Url"}


class Resource:
    def __init__(self, stack: "Stack", id: str, raw: dict[str, Any]) -> None:
        self.stack, self.reading, self.id, self.raw = stack, stack.reading, id, raw
        self.type: str = raw["Type"]
        self.shape = shape_of(self.type)
        self.kind = self.shape.kind
        self.sam = self.type.startswith("AWS::Serverless::")
        self._named: tuple[object, str] = None, ""

    @property
    def label(self) -> str:
        """Its logical ID, behind its stack's if another stack has the same."""
        others = (each for each in self.reading.stacks if each is not self.stack)
        shared = any(self.id in each.resources for each in others)
        return "-".join((*self.stack.prefix, self.id)) if shared else self.id

    @property
    def given(self) -> str | None:
        return self.reading.given(self.label, self.id)

    def where(self, *route: str | int) -> str:
        return self.stack.where("Resources", self.id, *(("Properties", *route) if route else ()))

    def mistake(self, problem: str, *route: str | int) -> FileError:
        return mistake(self.where(*route), f"{self.id}: {problem}")

    def exists(self) -> bool:
        with self.stack.located(self.id, "Resources", self.id, "Condition"):
            return "Condition" not in self.raw or self.stack.condition(str(self.raw["Condition"]))

    def written(self, *route: str | int) -> Any:
        """Return a property with its members left as they are written, or None if it is absent."""
        with self.stack.located(self.id, "Resources", self.id, "Properties", *route):
            properties = unwrap(self.stack, self.raw.get("Properties"))
            if self.type == "AWS::Serverless::Function":
                properties = _merged(self._globals(), properties)
            return self._find(properties, route)

    def get(self, *route: str | int) -> Any:
        """Return a property's value, or None if it is absent."""
        with self.stack.located(self.id, "Resources", self.id, "Properties", *route):
            value = resolve(self.stack, self.written(*route))
            return None if value is NO_VALUE else self._without_dynamic_references(value)

    def text(self, *route: str | int) -> str:
        value = self.get(*route)
        with self.stack.located(self.id, "Resources", self.id, "Properties", *route):
            return text_of(value)

    def flag(self, *route: str | int) -> bool:
        return self.text(*route).lower() == "true"

    def keys(self, *route: str | int) -> list[Any]:
        """Return a mapping's keys or a list's indexes, and work out none of the values."""
        if not isinstance(found := self.written(*route) or [], dict | list):
            raise self.mistake(f"{route[-1]} must be a mapping or a list", *route)
        return list(found) if isinstance(found, dict) else list(range(len(found)))

    def texts(self, *route: str | int) -> dict[str, str]:
        present = (key for key in self.keys(*route) if self.get(*route, key) is not None)
        return {str(key): self.text(*route, key) for key in present}

    @property
    def name(self) -> str:
        if (given := self.given) is not None:
            return _name_in(given)
        return self._own_name() or self._default_name()

    def value(self, attribute: str) -> Any:
        """Return an attribute or, if that is empty, what `Ref` gives."""
        self.reading.spend(STEPS_PER_REFERENCE)
        key = f"{self.label}.{attribute}"
        if (given := self.reading.given(key, f"{self.id}.{attribute}")) is not None:
            self.reading.stand_in(self.kind, key, "from --resource")
            return given
        if self.given is None and (qualified := self._version_or_alias(attribute)):
            return qualified
        if self.type in OURS and self.type not in STACKS and self.given is None:
            name = self.name
            if self.kind in ("machine", "activity") and attribute in ("", "Arn"):
                return make_arn("stateMachine" if self.kind == "machine" else "activity", name)
            with self.reading.optional():  # Our own resources are found by name alone.
                return self._stand_in(attribute, name)
        self.reading.referred_to.add(self.label)
        value = self._stand_in(attribute, self.name)
        if isinstance(value, MadeUp) and attribute:
            return made_up(self.stack, self.kind, key)
        if self.given is not None:
            detail = "from --resource"
        elif self._own_name():
            detail = f"{self.name}, as the template names it"
        else:
            detail = f"{value}; change it with --resource {self.label}=VALUE"
        self.reading.stand_in(self.kind, self.label, detail)
        return value

    def _stand_in(self, attribute: str, name: str) -> Any:
        shape, given = self.shape, self.given or ""
        pattern = shape.attributes.get(attribute) if attribute else shape.ref
        custom = self.type in STACKS or not self.type.startswith("AWS::") or "Custom" in self.type
        if pattern is None and not custom:
            if attribute.lower().endswith("arn"):
                pattern = "{arn}"
            elif attribute.endswith("Name"):
                pattern = "{name}"
            elif attribute.endswith("Id"):
                pattern = shape.ref
            elif (value := self.get(attribute)) is not None:
                return value
        if pattern is None:
            return guess(self.stack, f"{self.id}.{attribute}")
        if "://" in given and "://" in pattern:
            return given
        if "{id}" in shape.ref and pattern == shape.ref and given:
            return name
        return fill(self.stack, pattern, name, shape, given if given.startswith("arn:") else "")

    def _version_or_alias(self, attribute: str) -> str | None:
        """A machine's version has no number before it is deployed, so the machine stands for it."""
        if self.type == VERSION:
            return self.text("StateMachineArn")
        if self.type == ALIAS:
            return f"{self.aliased_machine()}:{self.text('Name') or self.id}"
        if self.type in ("AWS::Lambda::Version", "AWS::Lambda::Alias"):
            qualifier, function = self.text("Name") or "1", _name_in(self.text("FunctionName"))
            arn = ""
            with self.reading.optional():
                arn = fill(self.stack, "{arn}", function, shape_of(FUNCTIONS[0]))
            self.reading.referred_to.add(self.label)
            return qualifier if attribute == "Version" else f"{arn}:{qualifier}"
        if self.sam and self.kind in ("function", "machine"):
            match attribute.split("."):
                case ["Version", "Version"]:
                    return "1"
                case ["Alias", *_]:
                    return f"{self.value('Arn')}:{self.text('AutoPublishAlias')}"
                case ["Version", *_]:
                    return str(self.value("Arn")) + ":1" * (self.kind == "function")
        if self.sam and attribute == "Stage":
            implicit = "Prod" if self.id == "ServerlessRestApi" else "$default"
            return self.text("StageName") or implicit
        return None

    def aliased_machine(self) -> str:
        version = self.text("DeploymentPreference", "StateMachineVersionArn") or self.text(
            "RoutingConfiguration", 0, "StateMachineVersionArn"
        )
        return ":".join(version.split(":")[:7])

    def _own_name(self) -> str:
        # Working it out may add notes, so it is remembered only along with those.
        if self._named[0] is not self.reading.notes:
            name = self.text(*self.shape.name_property.split("."))
            if not name and self.type.removeprefix("AWS::") not in SHAPES:
                name = self.text("Name")
            self._named = self.reading.notes, name
        return self._named[1]

    def _default_name(self) -> str:
        name = short_name(self.label)
        if self.kind in ("queue", "topic") and self.flag(f"Fifo{self.kind.title()}"):
            return f"{name}.fifo"
        return name.lower()[:63] if self.kind == "bucket" else name

    def _globals(self) -> Any:
        shared = self.stack.section("Globals").get("Function")
        ignored = self.raw.get("IgnoreGlobals")
        if isinstance(shared, dict) and isinstance(ignored, list):
            return {name: value for name, value in shared.items() if name not in ignored}
        return None if ignored == "*" else shared

    def _find(self, value: Any, route: tuple[str | int, ...]) -> Any:
        for step in route:
            match unwrap(self.stack, value), step:
                case dict(members), str():
                    value = members.get(step)
                case list(items), int() if step < len(items):
                    value = items[step]
                case _:
                    return None
        value = unwrap(self.stack, value)
        return None if value is NO_VALUE else value

    def _without_dynamic_references(self, value: Any) -> Any:
        def stand_in(found: re.Match[str]) -> str:
            return made_up(self.stack, found[1], found[2].rstrip(":"))

        if isinstance(value, str):
            return _DYNAMIC_REFERENCE.sub(stand_in, value) if "{{resolve:" in value else value
        if isinstance(value, dict):
            return {key: self._without_dynamic_references(each) for key, each in value.items()}
        if isinstance(value, list):
            return list(map(self._without_dynamic_references, value))
        return value


def generated(stack: "Stack", id: str) -> Resource | None:
    """Return a resource that SAM would add to the template, such as a function's role."""
    owners = [each for each in stack.resources.values() if each.sam and id.startswith(each.id)]
    if not (owners or id.startswith("Serverless")):
        return None
    for owner in owners:
        rest, arn = id.removeprefix(owner.id), {"Fn::GetAtt": [owner.id, "Arn"]}
        if owner.kind == "machine" and rest == "Version":
            return Resource(stack, id, {"Type": VERSION, "Properties": {"StateMachineArn": arn}})
        if rest.startswith("Alias") and (alias := owner.text("AutoPublishAlias")):
            routing = [{"StateMachineVersionArn": arn}]
            both = {"Name": alias, "RoutingConfiguration": routing, "FunctionName": arn}
            type = ALIAS if owner.kind == "machine" else "AWS::Lambda::Alias"
            return Resource(stack, id, {"Type": type, "Properties": both})
        if rest in owner.keys("Events"):
            return Resource(stack, id, {"Type": RULE})
    for ending, type in _GENERATED_TYPES.items():
        if id.endswith(ending):
            return Resource(stack, id, {"Type": type})
    if id.endswith(("Stage", "Queue", "Topic", "Permission", "Deployment")):
        return Resource(stack, id, {"Type": "AWS::Serverless::Resource"})
    return None


def short_name(name: str) -> str:
    """Shorten a name that we chose, which CDK's logical IDs can make too long."""
    digest = blake2b(name.encode(), digest_size=4).hexdigest()
    return name if len(name) <= MAX_NAME else name[: MAX_NAME - len(digest)] + digest


def _name_in(value: str) -> str:
    """Return the name in an ARN or a URL, or else the value itself."""
    if "://" in value:
        return value.rstrip("/").rpartition("/")[2]
    if value.startswith("arn:") and value.count(":") >= 5:
        parts = re.split("[:/]", value.split(":", 5)[5])
        return parts[1] if parts[1:] else parts[0]
    return value


def _merged(shared: Any, own: Any) -> Any:
    """SAM merges mappings, appends lists, and otherwise prefers the resource's own value."""
    if is_call(shared) or is_call(own):
        return shared if own is None else own
    if isinstance(shared, dict) and isinstance(own, dict):
        return shared | {key: _merged(shared.get(key), each) for key, each in own.items()}
    if isinstance(shared, list) and isinstance(own, list):
        return shared + own
    return shared if own is None else own
