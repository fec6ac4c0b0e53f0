import pytest
from hypothesis import given
from hypothesis import strategies as st

from t2t.io.treebank import parse_trees
from t2t.text.trees import with_words


@pytest.mark.parametrize(
    ("tree", "expected"),
    [
        ("S NP d n /NP v /S", "(S (NP (d the) (n dog)) (v runs))"),
        ("S NP d n v n", "(S (NP (d the) (n dog) (v runs)))"),
        ("S NP /NP d /VP /S n", "(S (d the) (n dog) (X runs))"),
        ("(S (NP (D a) (N cat)) (V sits)))", "(S (NP (D the) (N dog)) (V runs))"),
        ("", "(X (X the) (X dog) (X runs))"),
    ],
)
def test_a_tree_gets_its_words_and_is_mended(tree, expected):
    assert with_words(tree, ["the", "dog", "runs"]) == expected


def leaves(tree):
    return [
        word for one in tree.children for word in ([one] if isinstance(one, str) else leaves(one))
    ]


@given(
    st.lists(st.sampled_from("S NP /S /NP /X n v ( ) (S (n / x)".split()), max_size=30),
    st.lists(st.sampled_from(["a", "(", "b)", "/S"]), min_size=1, max_size=8),
)
def test_any_output_becomes_one_tree_of_the_words(tokens, words):
    [tree] = parse_trees([with_words(" ".join(tokens), words)], "output")
    assert leaves(tree) == [one.replace("(", "-LRB-").replace(")", "-RRB-") for one in words]
