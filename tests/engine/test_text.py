"""The operators on strings, compared with ONNX Runtime."""

import numpy as np
import pytest
from graphs import RANDOM, Graph

import despina

SENTENCES = ["The café, it's  open", "", " a-b--c ", "x", "naïve 图像 2²3 déjà_vu", "aab abab"]
PIECES = [*"abAé1٣_ \v-[]&~<{}^,./", "", "ab", "aab", "a{", "a{,2}", "a.b", "a\nb", "a b", "é b"]


def texts(value):
    return np.array(value, object)


def run(operator, *arrays, outputs=1, **attributes):
    g = Graph(20)
    names = getattr(g, operator)(*map(g.open_input, arrays), outputs=outputs, **attributes)
    return g.session(*names).run(None, g.feeds)


def check(operator, *arrays, outputs=1, **attributes):
    g = Graph(20)
    g.check(*getattr(g, operator)(*map(g.open_input, arrays), outputs=outputs, **attributes))


@pytest.mark.parametrize("shapes", [((2, 1, 3), (6, 1)), ((), (6,)), ((), ())])
def test_concat(shapes):
    check("StringConcat", *(np.resize(texts(SENTENCES), shape) for shape in shapes))


@pytest.mark.parametrize("delimiter", ["", " ", "--", "é"])
@pytest.mark.parametrize("limit", [{}, {"maxsplit": 0}, {"maxsplit": 2}])
def test_split(delimiter, limit):
    check("StringSplit", texts(SENTENCES).reshape(2, 3), outputs=2, delimiter=delimiter, **limit)


@pytest.mark.parametrize(
    "pattern",
    [
        *[r"\w+", r"\W", r"\d|\s", r"[^\S ]", r"[\w.]+", r".\b.*", r"\pL+", r"\p{^Ll}", "(?i)a"],
        *["a|ab|", "a*?b", "a.b", "(?s)a.b", "a{2}b", "a{", "a{,2}", r"\Qa.\Eb", r"\<", r"\141"],
        *[
            "[][]",
            "[a&&b]",
            "[~~]",
            "[+--]",
            "[--/]",
            "[a-]",
            "[^^]",
            "[[:alpha:]_]",
            r"[\x2c-\x2e]",
        ],
    ],
)
def test_patterns_mean_what_they_do_in_re2(pattern):
    check("RegexFullMatch", texts(PIECES), pattern=pattern)


@pytest.mark.parametrize("pattern", ["(a", "[a", r"(a)\1", "a(?=b)", "\\", r"\C"])
def test_a_pattern_that_cannot_be_used_is_named(pattern):
    with pytest.raises(despina.Error, match="the pattern .* cannot be used"):
        run("RegexFullMatch", texts(["a"]), pattern=pattern)


@pytest.mark.parametrize(
    ("attributes", "expected"),
    [
        ({"case_change_action": "UPPER"}, ["THE", "ÉTÉ", "STRAßE"]),
        ({"case_change_action": "LOWER", "stopwords": ["éTé"]}, ["the", "straße"]),
        ({"stopwords": ["the", "Straße"], "is_case_sensitive": 1}, ["The", "Été"]),
        ({"stopwords": ["the", "été", "straße"]}, [""]),
    ],
)
def test_normalizer(attributes, expected):
    """ONNX Runtime needs a system locale for this, which a machine may lack."""
    (found,) = run("StringNormalizer", texts([["The", "Été", "Straße"]]), **attributes)
    assert found.tolist() == [expected]


@pytest.mark.parametrize("mark", [0, 1])
@pytest.mark.parametrize(
    ("rule", "shortest"),
    [
        ({"tokenexp": "[a-zA-Z0-9_]+"}, 1),
        ({"tokenexp": r"\b\w\w+\b"}, 1),
        ({"tokenexp": "a|ab|aba"}, 2),
        ({"tokenexp": "."}, 1),
        ({"tokenexp": "absent"}, 1),
        ({"separators": [" ", "-+", r"\."]}, 1),
        ({"separators": [" ", ","]}, 3),
        ({"separators": [""]}, 1),
    ],
)
def test_tokenizer(rule, shortest, mark):
    attributes = {"mincharnum": shortest, "mark": mark, "pad_value": "#", **rule}
    check("Tokenizer", texts(SENTENCES).reshape(3, 2), domain="com.microsoft", **attributes)


POOL = [1, 2, 3, *[1, 2, 2, 2, 3, 0], *[1, 2, 3, 2, 2, 2]]


@pytest.mark.parametrize("mode", ["TF", "IDF", "TFIDF"])
@pytest.mark.parametrize(
    ("shape", "lengths", "skips", "dtype"),
    [((5, 40), (1, 3), 2, "i8"), ((30,), (2, 2), 0, "i4"), ((5, 40), (1, 2), 1, "O")],
)
def test_ngrams(mode, shape, lengths, skips, dtype):
    tokens, pool = RANDOM.integers(5, size=shape), {"pool_int64s": POOL}
    if dtype == "O":
        tokens, pool = tokens.astype(str), {"pool_strings": list(map(str, POOL))}
    check(
        "TfIdfVectorizer",
        tokens.astype(dtype),
        mode=mode,
        min_gram_length=lengths[0],
        max_gram_length=lengths[1],
        max_skip_count=skips,
        ngram_counts=[0, 3, 9],
        ngram_indexes=RANDOM.permutation(8),
        weights=RANDOM.random(8),
        **pool,
    )
