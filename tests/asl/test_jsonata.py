from concurrent.futures import ThreadPoolExecutor
from uuid import UUID

import pytest

from stepwell_engine.asl.errors import ExpressionError, QueryError
from stepwell_engine.asl.expression import Mentions, loading_stored
from stepwell_engine.asl.jsonata import compile_jsonata
from stepwell_engine.asl.jsontext import show
from tests.asl.fake_scope import FakeScope

ORDER = {"id": "o-1", "lines": [{"sku": "pen", "price": 2}, {"sku": "ink", "price": 7.5}]}


def run(source, data=ORDER, scope=None, expect=()):
    compiled = compile_jsonata(f"{{% {source} %}}", "Output", Mentions(), expect)
    return compiled(data, scope or FakeScope(count=3, type="gift", single=[[1]]))


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("$states.input.lines.sku", ["pen", "ink"]),
        ("$states.input.lines[price > $count].sku", "ink"),
        ("$states.input.lines[0].(sku & $states.input.id)", "peno-1"),
        ("$states.input.lines[0].%.id", "o-1"),
        ("$states.input.lines^(>price){sku: price}", {"ink": 7.5, "pen": 2}),
        ("$states.result.paid and $states.errorOutput.Error = 'Declined'", True),
        ("$lookup($states, 'context').Execution.Name", "run-1"),
        ("$type & $count", "gift3"),
        ("$count($states.input.lines)", 2),
        ("$exists($unset) ? 1 : null", None),
        ("($count := $count + 1; $count)", 4),
        ("($single)", [[1]]),
        ("function($x)<n:n>{$x / 2}(5) /* half */", 2.5),
        ("$contains('a/$b', /^a\\/\\$/)", True),
        ("($depth := function($n) {$n = 0 ? 0 : 1 + $depth($n - 1)}; $depth(200))", 200),
        ("$partition([1, 2, 3], 2.9)", [[1, 2], [3]]),
        ("$range(6, 0, -3)", [6, 3, 0]),
        ("$range(2, 2, 1)", 2),
        ("$hash('abc', 'MD5')", "900150983cd24fb0d6963f7d28e17f72"),
        (
            "$map(['[]', 'null'], function($text) {{'is': $parse($text)}})",
            [{"is": []}, {"is": None}],
        ),
        ("[$now(), $now('[Y]'), $millis()]", ["2023-11-14T22:13:20.123Z", "2023", 1700000000123]),
        ("[$random(42), $random(42.9)]", [0.7275636800328681] * 2),
        ("$exists($sift({}))", False),
        ("$single([1, 2], function($n) {$n > 1})", 2),
        ("$range(-1.5, 1, 1)", [-1, 0, 1]),
        ("[1/0, -1/0, 0/0]", ["Infinity", "-Infinity", "NaN"]),
        ("$encodeUrlComponent('a-b_c.d/é')", "a-b_c.d%2F%C3%A9"),
        ("[$encodeUrl('a b?c'), $decodeUrl('a%2Fb%20')]", ["a%20b?c", "a%2Fb "]),
        (r"$replace('é!', /\W/, '_')", "__"),
        (r"$contains('a.b', /^[\w-.]+$/)", True),
        (r"$match('xabab', /(?<=x)(ab)\1(?!c)/)", {"match": "abab", "index": 1, "groups": ["ab"]}),
        (r"$contains('a\n', /a$/)", False),
        ("$match('😀b', /b/).index", 2),
        (
            "[$string(0.1 + 0.2), $string(1e21), $round(2.675, 2), -7 % 3]",
            ["0.3", "1e+21", 2.68, -1],
        ),
        ("[$unset ?? 1, 0 ?? 1, 0 ?: 2]", [1, 0, 2]),
        ("$base64decode($base64encode('é😀'))", "é😀"),
        ("$fromMillis(0, (), '-0330')", "1969-12-31T20:30:00.000-03:30"),
        ("$toMillis('10:30', '[H]:[m]')", 1699957800000),
        ("$toMillis('Tuesday, 7 NOV 2017', '[FNn], [D] [MN,*-3] [Y]')", 1510012800000),
        ("[$formatNumber(-1234.5, '0.0e0'), $formatNumber(2, '#,##,##0')]", ["-1.2e3", "2"]),
        (
            "($sum := function($n, $s) {$n = 0 ? $s : $sum($n - 1, $s + $n)}; $sum(5000, 0))",
            12502500,
        ),
    ],
)
def test_results(source, expected):
    assert run(source) == expected


@pytest.mark.parametrize(
    ("source", "what"),
    [
        ("$unset", "returned nothing (undefined)."),
        ("$states.input.id.deeper", "returned nothing (undefined)."),
        ("$range(3, 1, 1)", "returned nothing (undefined)."),
        ("$sum", "returned an unsupported result type."),
        ("1 / 0 + 1", "threw an error during evaluation. D1001"),
        ("$single([1, 1, 'a'], $sum)", "threw an error during evaluation. D3138"),
        ("'a' + 1", "threw an error during evaluation. T2001"),
        ("$parse('{')", "threw an error during evaluation. Invalid arguments in $parse"),
        ("$eval('1')", "threw an error during evaluation. T1006"),
        ("$map(['1'], $eval)", "threw an error during evaluation. T0410"),
    ],
)
def test_failures(source, what):
    with pytest.raises(QueryError) as caught:
        run(source)
    subject = f"The JSONata expression '{source}' specified for the field 'Output'"
    assert caught.value.cause.startswith(f"{subject} {what}")


def test_the_result_must_be_of_the_expected_type():
    assert run("[1]", expect=("array",)) == [1]
    with pytest.raises(QueryError, match="but was 'number' for value: 3"):
        run("$count", expect=("array",))


@pytest.mark.parametrize(
    "source",
    [
        "",
        "1 +",
        "1) + (2",
        "$",
        "$a[$$.b]",
        "id",
        "$sum(lines.a)",
        "/a**/",
        "/(a{999}){999}/",
        "(" * 600,
    ],
)
def test_refused_expressions(source):
    with pytest.raises(ExpressionError):
        compile_jsonata(f"{{% {source} %}}", "Output", Mentions())


def test_mentions_leave_out_functions_locals_and_text():
    mentions = Mentions()
    source = "($n := $a.b; $map($states.result, function($x) {$x & '$c' & $n & $d}) ~> $join)"
    compile_jsonata(f"{{% {source} %}}", "Output", mentions)
    assert mentions == Mentions(variables={"a", "d"}, states={"result"})


def test_the_context_is_not_built_unless_it_is_mentioned():
    scope = FakeScope()
    assert run("$states.input.id & '!'", scope=scope) == "o-1!"
    assert scope.context_reads == 0


@pytest.mark.parametrize("source", ["[$uuid(), $uuid(), $random()]", "[1..2].$uuid()"])
def test_randomness_comes_from_the_scope(source):
    scope = FakeScope()
    drawn = run(source, scope=scope)
    assert drawn == run(source) != run(source, scope=scope)
    assert drawn[0] != drawn[1]
    assert UUID(drawn[0]).version == 4


def test_shuffling_comes_from_the_scope():
    assert run("$shuffle([1..20])") == run("$shuffle([1..20])") != list(range(1, 21))


@pytest.mark.parametrize(
    "source",
    [
        "($loop := function() {$loop()}; $loop())",
        "($deeper := function() {1 + $deeper()}; $deeper())",
        "$length($pad('', 1e9))",
        "$length((true ? $pad : $count)('', 1e9))",
        "$length($reduce([1..40], function($text, $n) {$text & $text}, 'ab'))",
        "$count([1..1e7])",
        "[1..100000].[$states.input][].($pad('', 1000))",
        "$contains($pad('', 60, 'a') & 'b', /(a|aa)+\\1$/)",
        "$count($range(1, 1e9, 1))",
        "$length($join([1..100000].('a'), $pad('', 100000)))",
        "$length($replace($pad('', 100000), ' ', $pad('', 100000)))",
        "$reduce([1..60], function($tree, $n) {{'a': $tree, 'b': $tree}}, 1)",
        "$count($states.input.lines" + ".$states.input.lines" * 40 + ")",
        "$reduce([1..300], function($inner, $n) {{'a': $inner}}, 1)",
    ],
    ids=lambda source: source[:40],
)
def test_a_runaway_fails_alone(source, monkeypatch):
    monkeypatch.setattr("stepwell_engine.asl.jsonata.evaluation.MAX_EXPRESSION_WORK", 500_000)
    monkeypatch.setattr("stepwell_engine.asl.regexes.MAX_REGEX_SECONDS", 0.05)
    with pytest.raises(QueryError, match="threw an error"):
        run(source)
    assert run("$sum([1..4])") == 10


def test_a_long_list_of_the_inputs_objects_is_kept_whole_up_to_the_size_limit():
    lines = [{"number": number} for number in range(20)]
    assert run("$append($states.input, $states.input[0])", lines) == [*lines, lines[0]]
    with pytest.raises(QueryError, match="memory limit"):
        run("[1..10000].($states.input)", {"note": "x" * 200_000})


def test_one_expression_serves_many_threads():
    for source in ("{% $n + 1 %}", "{% ($m := $n; $m + 1) %}"):
        compiled = compile_jsonata(source, "Output", Mentions())
        with ThreadPoolExecutor(4) as pool:
            results = pool.map(compiled, [None] * 40, [FakeScope(n=n) for n in range(40)])
        assert list(results) == list(range(1, 41))


@pytest.mark.parametrize(
    "source",
    [
        "$merge([$states.input, {'k': 1}])",
        "$states.input ~> |$|{'k': 1}|",
        "$map([$states.input], function($v) {$v.id})",
        "$max([1, $states.input.id])",
        "'id-' & $states.input.id",
        "$parse($string($states.input))",
    ],
)
def test_numbers_that_pass_through_keep_their_digits(source):
    assert "9007199254740993" in show(run(source, {"id": 9007199254740993}))


def test_the_input_is_neither_copied_nor_changed():
    before = show(ORDER)
    assert run("$merge([$states.input, {'k': 1}])")["lines"] is ORDER["lines"]
    run("{} ~> |$states.input.lines|{'price': 0}, 'sku'|")
    assert show(ORDER) == before


def test_a_stored_expression_that_is_now_refused_fails_only_when_run():
    token = loading_stored.set(True)
    try:
        compiled = compile_jsonata("{% /a**/ %}", "Output", Mentions())
    finally:
        loading_stored.reset(token)
    with pytest.raises(QueryError, match="nothing to repeat"):
        compiled({}, FakeScope())
