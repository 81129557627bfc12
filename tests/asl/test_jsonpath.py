from contextlib import suppress
from copy import deepcopy

import pytest
from hypothesis import given
from hypothesis import strategies as st

from stepwell_engine.asl.errors import ExpressionError, PathNotFoundError, StatesError
from stepwell_engine.asl.expression import Mentions, loading_stored
from stepwell_engine.asl.jsonpath import compile_path, compile_reference_path, compile_result_path
from stepwell_engine.asl.jsontext import MAX_DEPTH, check, dump
from tests.asl.fake_scope import FakeScope, documents, quick

SHOP = {
    "limit": 5,
    "odd key": {"a.b": 1},
    "sizes": [3, 1, 2],
    "items": [
        {"sku": "pen", "price": 2, "tags": ["red"], "sale": True},
        {"sku": "ink", "price": 7.5, "tags": [], "sale": 1},
        {"sku": "Pad", "price": "7", "tags": ["red", "big"], "note": None},
    ],
}


def find(path, data=SHOP):
    return compile_path(path, Mentions())(data, FakeScope(cart={"ids": [4, 5]}, most=3))


@pytest.mark.parametrize(
    ("path", "expected"),
    [
        ("$", SHOP),
        ("$.items[1].sku", "ink"),
        ("$.items.[-1].note", None),
        ("$['odd key'][\"a.b\"]", 1),
        (r"$.odd\ key.a\.b", 1),
        ("$$.Execution.Name", "run-1"),
        ("$cart.ids[1]", 5),
        ("$.sizes[1:]", [1, 2]),
        ("$.sizes[-2:]", [1, 2]),
        ("$.sizes[2, 0, 9]", [2, 3]),
        ("$.items[*].note", [None]),
        ("$['odd key'].*", [1]),
        ("$.items[0]['sku','price','absent']", {"sku": "pen", "price": 2}),
        ("$..sku", ["pen", "ink", "Pad"]),
        ("$..tags[0]", ["red", "red"]),
        ("$..[?(@.price == 2)].sku", ["pen"]),
        ("$.absent.deeper[*]", []),
        ("$.limit[0:2]", []),
        ("$.items.length()", 3),
        ("$.items[*].tags.length()", [1, 0, 2]),
        ("$.sizes.max()", 3),
        ("$.sizes.avg()", 2),
        ("$..items.length()", 3),
        ("$..tags.length()", 3),
        ("$..absent.length()", 0),
        ("$..price.max()", 7.5),
        ("$..sku.concat()", "peninkPad"),
        ("$.sizes.index(-2)", 1),
        ("$.sizes.append(4, 'x')", [3, 1, 2, 4, "x"]),
        ("$.sizes.sum(10)", 16),
        ("$.sum(0.1, 0.2, 0.3)", 0.6000000000000001),
        ("$.sum($.items[*].price)", 9.5),
        ("$.max($.limit, $.sizes[0], 4)", 5),
        ("$.concat($.items[0].sku, '-', $.limit)", "pen-5"),
        ("$[?(@['odd key'] == {'a.b': 1})].limit", [5]),
        ("$.sizes[?(@ > 1)]", [3, 2]),
        ("$[?(@.limit)].limit", [5]),
    ],
)
def test_paths(path, expected):
    assert find(path) == expected


@pytest.mark.parametrize(
    ("condition", "skus"),
    [
        ("@.price<$.limit", ["pen"]),
        ("@.price > $most", ["ink"]),
        ("@.price == 7", ["Pad"]),
        ("@.price === 7", []),
        ("@.sale == true", ["pen"]),
        ("@.sale != true", ["ink", "Pad"]),
        ("@.note == null", ["Pad"]),
        ("!@.sale", ["Pad"]),
        ("@.sku == 'ink' || @.sale && @.price < 3", ["pen", "ink"]),
        ("(@.sku == 'ink' || @.sale) && @.price < 3", ["pen"]),
        ("@.sku in ['ink', 'Pad']", ["ink", "Pad"]),
        ("'red' nin @.tags", ["ink"]),
        ("@.tags contains 'big'", ["Pad"]),
        ("@.tags subsetof ['red']", ["pen", "ink"]),
        ("@.tags anyof ['big', 1]", ["Pad"]),
        ("@.tags noneof ['red']", ["ink"]),
        ("@.tags size 2", ["Pad"]),
        ("@.tags empty true", ["ink"]),
        ("@.tags.length() == 1", ["pen"]),
        ("@.sku =~ /p../i", ["pen", "Pad"]),
        ("@.sku =~ /n|in/", []),
        ("/i../ =~ @.sku", ["ink"]),
        ("@.tags =~ /b.*/", ["Pad"]),
        ("@.tags =~ /.*/", ["pen", "Pad"]),
        ("@.note =~ /x?/", ["pen", "ink", "Pad"]),
        ("@.sku==ink", ["ink"]),
        ("@.sku != ink && @.sku!=truer", ["pen", "Pad"]),
        ("@.sku in [pen, Pad]", ["pen", "Pad"]),
        ("@.sale[*]", ["pen", "ink"]),
        ("@.price == $..price.max()", ["ink"]),
    ],
)
def test_filters(condition, skus):
    assert find(f"$.items[?({condition})].sku") == skus


@pytest.mark.parametrize(
    ("path", "reason"),
    [
        ("$.items[0].colour", "No results for path: $['items'][0]['colour']"),
        ("$.basket.total", "Missing property in path $['basket']"),
        ("$.sizes[3]", "No results for path: $['sizes'][3]"),
        ("$.items[0].sku[0]", "Filter: [0] can only be applied to arrays."),
        ("$unset.a", "The variable $unset is not set"),
    ],
)
def test_a_miss_says_where(path, reason):
    with pytest.raises(PathNotFoundError) as caught:
        find(path)
    assert caught.value.cause == f"Invalid path '{path}' : {reason}"


@pytest.mark.parametrize(
    "path",
    ["", "a", "@.a", "$.", "$.a b", "$[", "$[a]", "$.a.f()", "$[?(@ = 1)]", "$[?(@ =~ /(/)]"],
)
def test_bad_syntax_is_refused(path):
    with pytest.raises(ExpressionError):
        compile_path(path, Mentions())


def test_a_backslash_in_brackets_escapes_only_the_quote():
    assert find(r"$['it\'s\d']", {r"it's\d": 1}) == 1


def test_deep_filters_are_refused():
    with pytest.raises(ExpressionError, match="nesting"):
        compile_path("$" + "[?(@" * 5000 + ")]" * 5000, Mentions())


@pytest.mark.parametrize("path", ["$.a[*]", "$..a", "$[0,1]", "$[?(@.a)]"])
def test_a_reference_path_names_one_value(path):
    with pytest.raises(ExpressionError, match="Reference Path"):
        compile_reference_path(path, Mentions())


def test_a_regex_that_backtracks_for_ever_is_stopped(monkeypatch):
    monkeypatch.setattr("stepwell_engine.asl.regexes.MAX_REGEX_SECONDS", 0.05)
    with pytest.raises(StatesError, match="took more than"):
        find(r"$[?(@ =~ /(a|aa)+\1/)]", ["a" * 60 + "b"])


@pytest.mark.parametrize(
    ("pattern", "expected"),
    [
        (r"\w+", ["a_1", "7"]),
        (r"[\d\s]", ["7", " "]),
        (r"\W", ["é", "٧", " "]),
        (r"[^\D]", ["7"]),
        (r"\\w", ["\\w"]),
        (r"\p{L}", ["é"]),
    ],
)
def test_shorthand_classes_are_ascii_as_in_java(pattern, expected):
    assert find(f"$[?(@ =~ /{pattern}/)]", ["a_1", "é", "7", "٧", " ", "\\w"]) == expected


@pytest.mark.parametrize("pattern", [r"(?=a)(.)\1\.", r"\Qaa.\E", r"[a-z&&[^b]]+[.]", r"\p{L}+\W"])
def test_a_regex_has_java_s_syntax(pattern):
    assert find(f"$[?(@ =~ /{pattern}/)]", ["aa.", "abc"]) == ["aa."]


@pytest.mark.parametrize(
    ("pattern", "reason"), [("a" * 2001, "2000 characters"), ("(a{999}){999}", "size limit")]
)
def test_a_regex_is_refused_with_the_reason(pattern, reason):
    with pytest.raises(ExpressionError, match=reason):
        compile_path(f"$[?(@ =~ /{pattern}/)]", Mentions())


def test_matching_ends_when_its_step_is_out_of_time():
    scope = FakeScope()
    scope.charge = lambda work, seconds=0: False
    with pytest.raises(StatesError, match="took more than 1 s"):
        compile_path("$[?(@ =~ /a/)]", Mentions())(["a"], scope)


def test_a_path_that_multiplies_its_matches_is_stopped():
    with pytest.raises(StatesError, match="visited more than"):
        find("$" + f"[{','.join('0' * 200)}]" * 5, [[[[[1]]]]])


def test_put_copies_what_it_changes():
    before = deepcopy(SHOP)
    after = compile_result_path("$.items[1].stock.left")(SHOP, 4)
    assert after["items"][1] == {**SHOP["items"][1], "stock": {"left": 4}}
    assert before == SHOP
    assert compile_result_path("$")(SHOP, 4) == 4


@pytest.mark.parametrize("path", ["$.limit.a", "$.sizes[3]", "$.sizes.a", "$.absent[0]"])
def test_put_fails_where_there_is_no_place(path):
    with pytest.raises(StatesError) as caught:
        compile_result_path(path)(SHOP, 1)
    assert caught.value.error == "States.ResultPathMatchFailure"


PIECES = [".a", ".b", "..", "a", ".*", "[0]", "[-1]", "[1:]", "[0,1]", "['a','b']", ".sum()"]
PIECES += [".first()", "[?(@.a > @.b)]", "[?(@ in $)]", "[?(@ anyof @.a)]", "[?(@ size 1)]"]


@quick
@given(st.lists(st.sampled_from(PIECES), max_size=4), documents)
def test_any_path_gives_json_or_a_states_error_and_changes_nothing(pieces, data):
    before = dump(data)
    with suppress(ExpressionError, StatesError):
        check(dump(find("$" + "".join(pieces), data)))
    assert dump(data) == before


def nested(depth, core=b"1"):
    return b"[" * depth + core + b"]" * depth


@pytest.mark.parametrize(
    "text", [nested(MAX_DEPTH), nested(MAX_DEPTH, rb'"[\"[\\"'), dump([[]] * 999), b"9" * 250]
)
def test_check_passes_json_within_the_limit(text):
    assert check(text) is None


@pytest.mark.parametrize(
    "text",
    [
        *(nested(MAX_DEPTH + 1), nested(100_000), rb'["]\\",' + nested(MAX_DEPTH) + b"]"),
        *(b"", b"{", b"1 2", b"NaN", b"[1E+999]", b'"\xff"', rb'"\ud800"', b"1" * 5000),
    ],
    ids=lambda text: repr(text[:12]),
)
def test_check_refuses_what_could_not_be_parsed_later(text):
    with pytest.raises(ValueError):
        check(text)


@pytest.mark.parametrize("pattern", ["(?U)a+", "a{60000}"])
def test_a_stored_regex_that_is_now_refused_fails_only_when_run(pattern):
    path = f"$[?(@ =~ /{pattern}/)]"
    with pytest.raises(ExpressionError):
        find(path, [])
    token = loading_stored.set(True)
    try:
        assert find(path, []) == []
        with pytest.raises(StatesError, match="Invalid regular expression"):
            find(path, ["a"])
    finally:
        loading_stored.reset(token)
