"""CloudFormation's intrinsic functions. Each takes its stack and its argument as written."""

import base64
import ipaddress
import json
import re
from collections.abc import Callable
from itertools import islice
from typing import TYPE_CHECKING, Any

from stepwell.files import FileError
from stepwell.templates.documents import read_document
from stepwell.templates.reading import Unresolvable
from stepwell.templates.stand_ins import MadeUp, MadeUpList, made_up

if TYPE_CHECKING:
    from stepwell.templates.stacks import Stack

NO_VALUE: Any = object()  # `AWS::NoValue`, which removes the member or item that holds it.

_VARIABLE = re.compile(r"\$\{([^{}]*+)\}")


def resolve(stack: "Stack", value: Any) -> Any:
    """Return the value with every intrinsic function replaced. Raises Unresolvable."""
    stack.reading.spend(1)
    if isinstance(value, list):
        return [item for each in value if (item := resolve(stack, each)) is not NO_VALUE]
    if not isinstance(value, dict):
        return value
    if is_call(value):
        [(name, argument)] = value.items()
        if name not in _FUNCTIONS:
            raise Unresolvable(f"{name} is not a function that Stepwell knows")
        try:
            return _FUNCTIONS[name](stack, argument)
        except FileError:
            raise
        except (TypeError, ValueError, KeyError, AttributeError):
            raise Unresolvable(f"{name} cannot take {json.dumps(argument)[:200]}") from None
    members = ((key, resolve(stack, each)) for key, each in expand(stack, value).items())
    return {key: each for key, each in members if each is not NO_VALUE}


def is_call(value: Any) -> bool:
    if not (isinstance(value, dict) and len(value) == 1):
        return False
    [key] = value
    return bool(key == "Ref" or (key.startswith("Fn::") and not key.startswith("Fn::ForEach::")))


def unwrap(stack: "Stack", value: Any) -> Any:
    """Settle a mapping's or list's outermost layer, and leave its members as they are written."""
    match value:
        case {"Fn::If": [str(condition), yes, no]}:
            return unwrap(stack, yes if stack.condition(condition) else no)
        case {"Fn::Transform": argument} if len(value) == 1:
            return unwrap(stack, _included(stack, argument))
    if is_call(value):
        return resolve(stack, value)
    return expand(stack, value) if isinstance(value, dict) else value


def expand(stack: "Stack", members: dict[str, Any]) -> dict[str, Any]:
    """Replace a mapping's `Fn::ForEach` loops and included files with the members they give."""
    expanded: dict[str, Any] = {}
    for key, value in members.items():
        match value:
            case [str(name), items, dict(body)] if key.startswith("Fn::ForEach::"):
                for item in _list(resolve(stack, items)):
                    expanded |= expand(stack, _instance(stack, body, name, text_of(item)))
            case _ if key == "Fn::Transform":
                if isinstance(included := _included(stack, value), dict):
                    expanded |= expand(stack, included)
            case _:
                expanded[key] = value
    return expanded


def text_of(value: Any) -> str:
    """CloudFormation turns numbers and booleans into text wherever it wants text."""
    if isinstance(value, str):
        return value
    if value is None or value is NO_VALUE:
        return ""
    if isinstance(value, dict):
        raise Unresolvable("a mapping stands where text is needed")
    return ",".join(map(text_of, value)) if isinstance(value, list) else json.dumps(value)


def holds(stack: "Stack", condition: Any) -> bool:
    stack.reading.spend(1)
    match condition:
        case {"Condition": str(name)}:
            return stack.condition(name)
        case {"Fn::Equals": [left, right]}:
            return text_of(resolve(stack, left)) == text_of(resolve(stack, right))
        case {"Fn::Not": [inner]}:
            return not holds(stack, inner)
        case {"Fn::And": list(parts)}:
            return all(holds(stack, part) for part in parts)
        case {"Fn::Or": list(parts)}:
            return any(holds(stack, part) for part in parts)
    return text_of(resolve(stack, condition)) == "true"


def _instance(stack: "Stack", value: Any, name: str, item: str) -> Any:
    """Return a loop's body for one item."""
    stack.reading.spend(1)
    if isinstance(value, list):
        return [_instance(stack, each, name, item) for each in value]
    if not isinstance(value, dict):
        return value
    if value == {"Ref": name}:
        return item

    def filled(text: str) -> str:
        plain = re.sub("[^A-Za-z0-9]", "", item)
        return text.replace(f"${{{name}}}", item).replace(f"&{{{name}}}", plain)

    match value := {filled(key): _instance(stack, each, name, item) for key, each in value.items()}:
        case {"Fn::Sub": str(text)}:
            return {"Fn::Sub": filled(text)}
        case {"Fn::Sub": [str(text), variables]}:
            return {"Fn::Sub": [filled(text), variables]}
    return value


def _included(stack: "Stack", argument: Any) -> Any:
    match argument:
        case {"Name": "AWS::Include", "Parameters": {"Location": location}}:
            if "://" in (location := text_of(resolve(stack, location))):
                raise Unresolvable(f"{location} is not a local file, so it cannot be included")
            stack.reading.spend(1000)
            return read_document(stack.file(location)).value
    raise Unresolvable("a macro runs only on AWS; of the transforms, AWS::Include works here")


def _list(value: Any) -> list[Any]:
    if isinstance(value, MadeUp):
        return MadeUpList([value])
    if not isinstance(value, list):
        raise Unresolvable(f"{value!r} stands where a list is needed")
    return value


def _joined(stack: "Stack", separator: str, parts: list[str]) -> str:
    stack.reading.spend_on_text(sum(map(len, parts)) + len(separator) * len(parts))
    text = separator.join(parts)
    return MadeUp(text) if any(isinstance(part, MadeUp) for part in parts) else text


def _get_attribute(stack: "Stack", argument: Any) -> Any:
    path = argument if isinstance(argument, str) else ".".join(resolve(stack, argument))
    name, attribute = path.split(".", 1)
    return stack.attribute(name.strip(), attribute.strip())


def _sub(stack: "Stack", argument: Any) -> str:
    text, variables = argument if isinstance(argument, list) else (argument, {})

    def value_of(name: str) -> str:
        if name.startswith("!"):
            return f"${{{name[1:]}}}"
        if (name := name.strip()) in variables:
            return text_of(resolve(stack, variables[name]))
        return text_of(stack.ref(name))

    parts = _VARIABLE.split(text_of(resolve(stack, text)))
    parts[1::2] = map(value_of, parts[1::2])
    return _joined(stack, "", parts)


def _join(stack: "Stack", argument: Any) -> str:
    separator, parts = resolve(stack, argument)
    return _joined(stack, text_of(separator), [text_of(part) for part in _list(parts)])


def _split(stack: "Stack", argument: Any) -> list[str]:
    separator, text = resolve(stack, argument)
    parts = text_of(text).split(separator)
    stack.reading.spend(len(parts))
    return MadeUpList(map(MadeUp, parts)) if isinstance(text, MadeUp) else parts


def _select(stack: "Stack", argument: Any) -> Any:
    index, items = argument
    index, items = int(resolve(stack, index)), _list(unwrap(stack, items))
    if 0 <= index < len(items):
        return items[index] if isinstance(items[index], str) else resolve(stack, items[index])
    if isinstance(items, MadeUpList):
        return MadeUp(f"{items[-1]}-{index}")
    raise Unresolvable(f"Fn::Select has no item {index} in a list of {len(items)}")


def _if(stack: "Stack", argument: Any) -> Any:
    condition, yes, no = argument
    return resolve(stack, yes if stack.condition(condition) else no)


def _find_in_map(stack: "Stack", argument: Any) -> Any:
    found, keys = stack.section("Mappings"), [text_of(resolve(stack, key)) for key in argument[:3]]
    for key in keys:
        if key in (found := unwrap(stack, found)):
            found = found[key]
        elif argument[3:]:
            return resolve(stack, argument[3]["DefaultValue"])
        elif isinstance(key, MadeUp):
            return made_up(stack, "mapping", ".".join(keys))
        else:
            raise Unresolvable(f"Mappings has no {' / '.join(keys)}{stack.parameters.hint(key)}")
    return resolve(stack, found)


def _cidr(stack: "Stack", argument: Any) -> list[str]:
    block, count, bits = resolve(stack, argument)
    if isinstance(block, MadeUp):
        return MadeUpList([block])
    network = ipaddress.ip_network(block, strict=False)
    subnets = network.subnets(new_prefix=network.max_prefixlen - int(bits))
    return [str(subnet) for subnet in islice(subnets, min(int(count), 256))]


def _zones(stack: "Stack", argument: Any) -> list[str]:
    region = resolve(stack, argument) or stack.ref("AWS::Region")
    return [region + letter for letter in "abcdef"]


def _stack_output(stack: "Stack", argument: Any) -> Any:
    asked = resolve(stack, argument)
    for other in stack.reading.stacks:
        if other.name == asked["StackName"] and not other.parent:
            return other.output(asked["OutputName"])
    return made_up(stack, "output", f"{asked['StackName']}.{asked['OutputName']}")


def _to_json(stack: "Stack", argument: Any) -> str:
    return json.dumps(resolve(stack, argument), separators=(",", ":"), ensure_ascii=False)


def _base64(stack: "Stack", argument: Any) -> str:
    text = _joined(stack, "", [text_of(resolve(stack, argument))])
    return base64.b64encode(text.encode()).decode()


_FUNCTIONS: dict[str, Callable[["Stack", Any], Any]] = {
    "Ref": lambda stack, name: stack.ref(resolve(stack, name).strip()),
    "Fn::Base64": _base64,
    "Fn::Cidr": _cidr,
    "Fn::FindInMap": _find_in_map,
    "Fn::GetAZs": _zones,
    "Fn::GetAtt": _get_attribute,
    "Fn::GetStackOutput": _stack_output,
    "Fn::If": _if,
    "Fn::ImportValue": lambda stack, name: stack.imported(text_of(resolve(stack, name))),
    "Fn::Join": _join,
    "Fn::Length": lambda stack, items: len(_list(resolve(stack, items))),
    "Fn::Select": _select,
    "Fn::Split": _split,
    "Fn::Sub": _sub,
    "Fn::ToJsonString": _to_json,
    "Fn::Transform": lambda stack, argument: resolve(stack, _included(stack, argument)),
}
