"""What a workflow awaits, as states: tasks, child workflows, gathers, sleeps and signals."""

import ast
import asyncio
import inspect
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from stepwell.workflows import declaring, exceptions, values
from stepwell.workflows.declaring import Workflow, as_workflow
from stepwell.workflows.expressions import Expressions
from stepwell.workflows.graph import Graph, State
from stepwell.workflows.scope import Scope
from stepwell.workflows.settings import ANY_ERROR, retriers, timeouts
from stepwell.workflows.steps import Step, Steps
from stepwell.workflows.types import ANY, NONE, STR, Type
from stepwell.workflows.values import INPUT, RESULT, Value, expression
from stepwell_engine.catalog.arns import DEFAULT_ACCOUNT, DEFAULT_REGION
from stepwell_workers.parameters import context_parameter, input_parameters
from stepwell_workers.registry import Handler, handler_of

_INTEGRATION = "arn:aws:states:::"
_ITEM = "$states.context.Map.Item.Value"


class Target(NamedTuple):
    """Where a definition's functions are. Only AWS cares."""

    region: str = DEFAULT_REGION
    account: str = DEFAULT_ACCOUNT


class Call(NamedTuple):
    callee: Handler | Workflow
    node: ast.Call
    input: Value
    settings: State


class Calls:
    def __init__(self, scope: Scope, graph: Graph, target: Target) -> None:
        self.expressions = Expressions(scope, self._hoist)
        self.steps = Steps(graph, self.expressions)
        self.callees: list[Handler | Workflow] = []
        # The packages whose exceptions are matched by name.
        self.packages = {exceptions.package_of(scope.source.workflow.function)}
        self._scope, self._source, self._target = scope, scope.source, target

    def step(self, node: ast.expr) -> Step | None:
        """None if the expression is not one that takes a state."""
        if isinstance(node, ast.Await):
            return self._awaited(node.value)
        if isinstance(node, ast.Call) and (callee := self._callee(node.func)):
            assert callee.function
            if inspect.iscoroutinefunction(inspect.unwrap(callee.function)):
                fix = "Write `await` before it, or write it inside `asyncio.gather(...)`"
                self._source.refuse(node, "This call is never awaited", fix)
            return self._invoke(self._call(node, node.func, node.args))
        return None

    def _hoist(self, node: ast.expr) -> Value | None:
        """A call inside a larger expression runs first, and leaves its result in a variable."""
        if not (step := self.step(node)):
            return None
        if self.expressions.conditions:
            fix = "Put it in an `if` statement, a `for` loop or `asyncio.gather`"
            self._source.refuse(node, "This call would not run exactly once", fix)
        name = self._scope.temporary("result")
        self.steps.add(step)["Assign"] = {name: step.result.as_field()}
        return Value(f"${name}", step.result.type)

    def _awaited(self, node: ast.expr) -> Step:
        if not isinstance(node, ast.Call):
            self._source.refuse(node, "Only a call can be awaited", "Write the call here")
        function = self._source.resolve(node.func)
        if function in (asyncio.gather, declaring.gather):
            return self._gather(node, function)
        if function is asyncio.sleep:
            return self._sleep(node, self._source.bind(node, lambda delay: None)["delay"])
        if function in (declaring.signal, declaring.callback):
            return self._receive(node, function)
        if function is asyncio.wait_for:
            given = self._source.bind(node, function)
            step = self._awaited(given["fut"])
            if step.type != "Task" or step.fields.keys() & {"Retry", "TimeoutSeconds"}:
                problem = "`wait_for` takes one call, with no retries or timeout of its own"
                self._source.refuse(node, problem, "Use `stepwell.options(task, timeout=...)`")
            limit = timeouts(self.expressions, timeout=given["timeout"])
            return step._replace(fields=step.fields | limit)
        return self._invoke(self._single_call(node))

    def _single_call(self, node: ast.expr) -> Call:
        if isinstance(node, ast.Call):
            function, arguments = node.func, node.args
            if self._source.resolve(function) is asyncio.to_thread and arguments:
                function, *arguments = arguments
            if self._callee(function):
                return self._call(node, function, arguments)
        self.expressions.refuse_call(node)

    def _callee(self, node: ast.expr) -> Handler | Workflow | None:
        if isinstance(node, ast.Call) and self._source.resolve(node.func) is declaring.options:
            return self._callee(self._source.bind(node, declaring.options)["function"])
        function = self._source.resolve(node)
        return as_workflow(function) or handler_of(function)

    def _call(self, node: ast.Call, named: ast.expr, arguments: Sequence[ast.expr]) -> Call:
        callee = self._callee(named)
        assert callee and callee.function
        function = callee.function
        self.callees.append(callee)
        self.packages.add(exceptions.package_of(function))
        given = self._source.bind(named, declaring.options) if isinstance(named, ast.Call) else {}
        given.pop("function", None)
        retry = callee.retry if isinstance(callee, Handler) else ()
        retry = self._source.evaluate(given.pop("retry")) if "retry" in given else retry
        settings = retriers(self._source, node, retry, self.packages)
        settings |= timeouts(self.expressions, **given)
        signature = inspect.signature(function)
        parameters = list(signature.parameters.values())
        if isinstance(callee, Handler):
            context, parameters = context_parameter(function), input_parameters(function)
            # The worker supplies the context, so a call may pass it or leave it out.
            passed = [*arguments, *(each.value for each in node.keywords)]
            if not (context and any(map(self._is_context, passed))):
                signature = inspect.Signature(parameters)
        nodes = self._source.bind(node, signature, arguments)
        nodes = {each.name: nodes[each.name] for each in parameters if each.name in nodes}
        in_order = sorted(nodes, key=lambda name: (nodes[name].lineno, nodes[name].col_offset))
        given_values = {name: self.expressions.value(nodes[name]) for name in in_order}
        if len(parameters) != 1:
            return Call(callee, node, values.mapping(given_values), settings)
        only = given_values.get(parameters[0].name)
        return Call(
            callee, node, only or self.expressions.constant(parameters[0].default), settings
        )

    def _is_context(self, node: ast.expr) -> bool:
        function = self._source.resolve(node.func) if isinstance(node, ast.Call) else None
        return getattr(function, "__name__", "") == "current_context"

    def _invoke(self, call: Call) -> Step:
        callee, node, input, settings = call
        assert callee.function
        returned = self._source.annotated(node, callee.function, "return")
        if isinstance(callee, Handler):
            region, account = self._target
            arn = f"arn:aws:lambda:{region}:{account}:function:{callee.name}"
            fields: State = {"Resource": arn}
            if input.text != INPUT:
                fields["Arguments"] = input.as_object()
            return Step(callee.name, node, "Task", fields | settings, Value(RESULT, returned))
        self._require_standard(node)
        if input.type.kind not in ("record", "dict", "list", "tuple") or input.type.optional:
            # StartExecution takes a string as the input's JSON text, and null as no input.
            text = f"$replace($string([{input}]), /^\\[|\\]$/, '')"
            input = Value(f"($type({input}) in ['string', 'null'] ? {text} : {input})", ANY)
        prefix = "$substringBefore($states.context.StateMachine.Id, ':stateMachine:')"
        arn = expression(f"{prefix} & {values.quote(':stateMachine:' + callee.name)}")
        fields = {
            "Resource": f"{_INTEGRATION}states:startExecution.sync:2",
            "Arguments": {"StateMachineArn": arn, "Input": input.as_field()},
        }
        if any(each["ErrorEquals"] != ANY_ERROR for each in settings.get("Retry", ())):
            self._source.refuse(
                node, "A workflow is retried on any error or none", "Leave out `on`"
            )
        result = Value(f"{RESULT}.Output", returned)
        return Step(callee.name, node, "Task", fields | settings, result, is_child=True)

    def _gather(self, node: ast.Call, function: Callable[..., Any]) -> Step:
        settings = {str(each.arg): self._source.evaluate(each.value) for each in node.keywords}
        if not settings.keys() <= (
            {"limit", "distributed"} if function is declaring.gather else set()
        ):
            fix = "Catch errors in a workflow that each call runs, or use `stepwell.gather`"
            self._source.refuse(node, "This option is not supported", fix)
        match node.args:
            case [ast.Starred(ast.ListComp(call, [loop]) | ast.GeneratorExp(call, [loop]))]:
                return self._map(node, call, loop, **settings)
        if settings or not node.args or any(isinstance(each, ast.Starred) for each in node.args):
            fix = "Write `gather(a(), b())` or `gather(*[task(item) for item in items])`"
            self._source.refuse(node, "This form is not supported", fix)
        steps = [self._awaited(each) for each in node.args]
        self.steps.check_guards(node)
        result = Value(RESULT, Type("tuple", tuple(each.result.type for each in steps)))
        branches = list(map(self.steps.branch, steps))
        title = "gather " + ", ".join(each.title for each in steps)
        return Step(title, node, "Parallel", {"Branches": branches}, result)

    def _map(
        self,
        node: ast.Call,
        element: ast.expr,
        loop: ast.comprehension,
        limit: int | None = None,
        distributed: bool = False,
    ) -> Step:
        if loop.ifs:
            self._source.refuse(
                node, "This takes no `if`", "Build the list first, with a comprehension"
            )
        with self.expressions.each(loop, _ITEM) as items:
            call = self._single_call(element)
        self.steps.check_guards(node)
        if _ITEM in str(call.settings) or (distributed and "{%" in str(call.settings)):
            self._source.refuse(node, "These calls' timeouts cannot vary", "Use a constant")
        # A distributed Map's children see no variables, so the selector computes the whole input.
        fields: State = {"Items": items.as_field()}
        if call.input.text != _ITEM:
            fields["ItemSelector"] = call.input.as_object()
        step = self._invoke(call._replace(input=Value(INPUT, call.input.type)))
        fields["ItemProcessor"] = self.steps.branch(step)
        if distributed:
            self._require_standard(node)
            config = {"Mode": "DISTRIBUTED", "ExecutionType": "STANDARD"}
            fields["ItemProcessor"]["ProcessorConfig"] = config
        if limit:
            fields["MaxConcurrency"] = limit
        title = f"{step.title} for {ast.unparse(loop.target)} in {ast.unparse(loop.iter)}"
        result = Value(RESULT, Type("list", (step.result.type,)))
        return Step(title, node, "Map", fields, result)

    def _sleep(self, node: ast.Call, delay: ast.expr) -> Step:
        seconds = self.expressions.require(self.expressions.value(delay), "number")
        if seconds.type.kind not in ("int", "float", "any"):
            self._source.refuse(node, "This takes a number of seconds", "Give it one")
        if seconds.is_constant and seconds.constant == int(seconds.constant):
            fields = {"Seconds": max(int(seconds.constant), 0)}
        else:  # Seconds takes only a whole number.
            later = f"$millis() + $floor($max([{seconds}, 0]) * 1000)"
            fields = {"Timestamp": expression(f"$fromMillis({later})")}  # type: ignore[dict-item]
        return Step(f"sleep {ast.unparse(delay)}", node, "Wait", fields, Value("null", NONE))

    def _receive(self, node: ast.Call, function: Callable[..., Any]) -> Step:
        given = self._source.bind(node, function)
        self._require_standard(node)
        type = self._source.type(given.pop("type")) if "type" in given else ANY
        if function is declaring.signal:
            name = given.pop("name")
            title, resource = f"signal {ast.unparse(name)}", "stepwell:waitForSignal"
            fields: State = {"Arguments": {"Name": self.expressions.value(name).as_field()}}
        else:
            call = self._token_call(given.pop("send"))
            assert isinstance(call.callee, Handler)
            title, resource = f"callback {call.callee.name}", "lambda:invoke.waitForTaskToken"
            arguments = {"FunctionName": call.callee.name}
            fields = {"Arguments": arguments | {"Payload": call.input.as_field()}} | call.settings
        fields = {"Resource": _INTEGRATION + resource} | fields
        fields |= timeouts(self.expressions, **given)
        return Step(title, node, "Task", fields, Value(RESULT if type == ANY else INPUT, type))

    def _token_call(self, send: ast.expr) -> Call:
        if isinstance(send, ast.Lambda) and len(send.args.args) == 1:
            token = Value("$states.context.Task.Token", STR)
            with self._scope.alias(send.args.args[0].arg, token), self.expressions.only_if("true"):
                if isinstance((call := self._single_call(send.body)).callee, Handler):
                    return call
        self._source.refuse(
            send, "This must pass the token to a task", "Write `lambda token: ask(token)`"
        )

    def _require_standard(self, node: ast.AST) -> None:
        if self._source.workflow.express:
            self._source.refuse(
                node, "An Express workflow cannot wait for this", "Remove `express=True`"
            )
