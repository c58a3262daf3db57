import numpy as np
import pytest

from alignflow.encoding import Encoding
from alignflow.errors import InputError
from alignflow.model import Decomposition, Fud, Model, Node, Transform
from alignflow.model.names import name_order


def xor(name, *inputs):
    return Transform.numbered(name, inputs, np.array([[0, 1], [1, 0]]), 2)


def test_names_sort_as_texts_then_integers_then_pairs():
    names = ["MSZoning", "MasVnrType", "-3", "9", "10", "<2,14>", "<<2,n>,1>", "<<2,1>,9>"]
    names += ["<<2,1>,10>", "<<10,1>,1>"]
    assert sorted(set(names), key=name_order) == names


def test_a_name_nested_past_the_limit_is_refused():
    with pytest.raises(InputError, match="nests more than 64"):
        name_order("<" * 5000 + "a" + ",1>" * 5000)


def test_structure():
    fud = Fud([xor("top", "p", "c"), xor("q", "d", "e"), xor("p", "a", "b")])
    assert fud.underlying == ("a", "b", "c", "d", "e")
    assert fud.derived == ("q", "top")
    assert fud.defined == ("p", "q", "top")
    assert [fud.layers[name] for name in ("a", "q", "top")] == [0, 1, 2]
    assert fud.dependents(["top"]).defined == ("p", "top")
    assert fud.underlying_of(["p", "z"]) == ("a", "b", "z")
    assert not fud.overlaps
    assert (fud | Fud([xor("r", "a", "z")])).overlaps


def test_a_long_chain_needs_no_recursion():
    fud = Fud(xor(f"v{at + 1}", f"v{at}", "a") for at in range(3000))
    assert fud.layers["v3000"] == len(fud.dependents(["v3000"])) == 3000


def test_rules_are_tabulated_with_values_in_order():
    system = {"a": ["x", "yy"], "b": ["1", "5"]}
    product = Transform.from_rule("n", system, lambda a, b: len(a) * int(b))
    assert product.values == ("1", "2", "5", "10")
    assert product.table.tolist() == [[0, 2], [1, 3]]
    assert Transform.from_rule("t", system, lambda a, b: a == "x").values == ("0", "1")


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: Fud([xor("p", "a", "q"), xor("q", "p", "b")]), "depends on itself"),
        (lambda: Fud([xor("p", "a", "b"), xor("p", "a", "c")]), "two different definitions"),
        (lambda: Transform.numbered("p", "a", np.array([0, 2]), 2), "outside its values"),
        (lambda: Transform.numbered("p", "a", np.array([0, 256]), 2), "outside its values"),
        (lambda: Transform.numbered("p", "ab", np.array([0, 1]), 2), "one axis for each"),
        (
            lambda: Fud([xor("p", "a", "b"), Transform.numbered("q", "p", np.arange(3), 3)]),
            "expects 3 values of p",
        ),
        (lambda: Transform.from_rule("p", dict.fromkeys("abcd", range(99)), max), "more than"),
        (lambda: Decomposition([Node(Fud([xor("p", "a", "b")]))] * 2), "exactly one root"),
        (
            lambda: Model.of_fud(
                Encoding.from_spellings({"a": "xy", "b": "xyz"}), Fud([xor("p", "a", "b")])
            ),
            "does not fit the values of column b",
        ),
    ],
)
def test_faults_are_refused(build, message):
    with pytest.raises(InputError, match=message):
        build()
