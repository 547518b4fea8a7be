"""The operators of `ai.onnx.ml`, built by hand and compared with ONNX Runtime."""

import numpy as np
import onnxruntime
import pytest
from graphs import RANDOM, Graph, assert_same, f32, floats, i64
from onnx import TensorProto, helper, numpy_helper

import despina

ML = "ai.onnx.ml"
WORDS = ["ant", "bée", "", "dog", "eel"]
MODES = ["BRANCH_LEQ", "BRANCH_LT", "BRANCH_GTE", "BRANCH_GT", "BRANCH_EQ", "BRANCH_NEQ"]


def texts(value):
    return np.array(value, object)


def tensor(values, dtype):
    return numpy_helper.from_array(np.array(values, dtype))


def node(operator, *arrays, version=3, **attributes):
    g = Graph()
    g.versions[ML] = version
    inputs = [g.open_input(array) for array in arrays]
    outputs = 2 if operator.endswith("Classifier") else 1
    return g, getattr(g, operator)(*inputs, domain=ML, outputs=outputs, **attributes)


def check(operator, *arrays, **attributes):
    g, outputs = node(operator, *arrays, **attributes)
    g.check(*outputs)


def samples(rows, dtype=np.float32):
    """Quarters, so that they often lie on a threshold, and some that are missing."""
    x = RANDOM.integers(-6, 7, (rows, 5)) / 4
    return np.where(RANDOM.random(x.shape) < 0.1, np.nan, x).astype(dtype)


def forest(prefix, targets, modes=MODES, weight=RANDOM.normal, trees=11):
    """Random trees of uneven depth, in the attributes of the two older operators."""
    nodes, votes = [], []

    def grow(tree, own, depth):
        if depth == 5 or RANDOM.random() < 0.15:
            nodes.append((tree, own, 0, 0.0, "LEAF", 0, 0, 0))
            votes.extend((tree, own, target, weight()) for target in targets)
            return
        test = int(RANDOM.integers(5)), RANDOM.integers(-4, 5) / 4, str(RANDOM.choice(modes))
        nodes.append((tree, own, *test, 2 * own + 1, 2 * own + 2, int(RANDOM.integers(2))))
        grow(tree, 2 * own + 1, depth + 1)
        grow(tree, 2 * own + 2, depth + 1)

    for tree in range(trees):
        grow(tree, 0, 0)
    columns = "treeids nodeids featureids values modes truenodeids falsenodeids"
    names = [f"nodes_{name}" for name in [*columns.split(), "missing_value_tracks_true"]]
    names += [f"{prefix}_{name}" for name in ["treeids", "nodeids", "ids", "weights"]]
    return dict(zip(names, [*zip(*nodes, strict=True), *zip(*votes, strict=True)], strict=True))


@pytest.mark.parametrize("aggregate", ["SUM", "AVERAGE", "MIN", "MAX"])
@pytest.mark.parametrize(("rows", "targets"), [(1, 1), (1203, 1), (21, 3)])
def test_tree_regressor(aggregate, rows, targets):
    trees = forest("target", range(targets)) | {"base_values": [0.5, 1.0, -2.0][:targets]}
    x = samples(rows)
    check("TreeEnsembleRegressor", x, n_targets=targets, aggregate_function=aggregate, **trees)


@pytest.mark.parametrize("dtype", [np.float64, np.int64, np.int32])
def test_trees_on_other_types(dtype):
    x = np.nan_to_num(samples(30) * 4).astype(dtype)
    check("TreeEnsembleClassifier", x, classlabels_int64s=[5, 6, 7], **forest("class", range(3)))


@pytest.mark.parametrize(
    "labels", [{"classlabels_int64s": [0, 1]}, {"classlabels_strings": ["n", "y"]}]
)
@pytest.mark.parametrize(
    ("targets", "weight", "attributes"),
    [
        ([0], lambda: RANDOM.random() / 11, {}),
        ([0], RANDOM.normal, {}),
        ([0], RANDOM.normal, {"post_transform": "LOGISTIC"}),
        ([0], RANDOM.normal, {"post_transform": "LOGISTIC", "base_values": [0.3]}),
    ],
    ids=["probability", "margin", "logit", "logit with a base"],
)
def test_two_classes_from_one_score(labels, targets, weight, attributes):
    trees = forest("class", targets, weight=weight)
    check("TreeEnsembleClassifier", samples(50), **labels, **attributes, **trees)


@pytest.mark.parametrize("transform", ["NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO"])
def test_tree_classifier(transform):
    trees = forest("class", range(5)) | {"base_values": floats(5), "post_transform": transform}
    check("TreeEnsembleClassifier", samples(50), classlabels_strings=WORDS, **trees)


def test_thresholds_in_double_precision():
    trees = forest("target", [0], MODES[:4])
    trees["nodes_values_as_tensor"] = tensor(np.add(trees.pop("nodes_values"), 1e-12), "f8")
    x = samples(99, np.float64) + RANDOM.integers(3, size=(99, 5)) * 1e-12
    check("TreeEnsembleRegressor", x, n_targets=1, **trees)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_tree_ensemble_with_sets(dtype):
    check(
        "TreeEnsemble",
        samples(200, dtype) * 4,
        version=5,
        n_targets=2,
        tree_roots=[0, 2],
        nodes_modes=tensor([6, 1, 6], "u1"),
        nodes_featureids=[0, 1, 4],
        nodes_splits=tensor([0, 1, 0], dtype),
        membership_values=tensor([4, 2, 1, np.nan, 3, np.nan], dtype),
        nodes_truenodeids=[1, 0, 3],
        nodes_trueleafs=[0, 1, 1],
        nodes_falsenodeids=[2, 1, 4],
        nodes_falseleafs=[1, 1, 1],
        leaf_targetids=[0, 1, 0, 1, 0],
        leaf_weights=tensor([1, 2, 4, 8, 16], dtype),
    )


@pytest.mark.parametrize("transform", ["NONE", "SOFTMAX", "LOGISTIC"])
@pytest.mark.parametrize(
    "labels", [{"classlabels_ints": [9, 4, 7]}, {"classlabels_strings": WORDS}]
)
def test_linear_classifier(transform, labels):
    (classes,) = map(len, labels.values())
    model = {"coefficients": floats(classes * 19), "intercepts": floats(classes)}
    check("LinearClassifier", floats(33, 19), post_transform=transform, **labels, **model)


def machine(kernel, vectors):
    parameters = {"kernel_type": kernel, "kernel_params": [0.1, 0.5, 3.0]}
    return parameters | {"support_vectors": floats(vectors * 7)}


@pytest.mark.parametrize("kernel", ["LINEAR", "POLY", "RBF", "SIGMOID"])
@pytest.mark.parametrize("per_class", [[20, 25], [9, 1, 30, 5]])
@pytest.mark.parametrize("calibrated", [False, True])
def test_svm_classifier(kernel, per_class, calibrated):
    classes, pairs = len(per_class), len(per_class) * (len(per_class) - 1) // 2
    model = machine(kernel, 45) | {"coefficients": floats(45 * (classes - 1)), "rho": floats(pairs)}
    if calibrated:
        model |= {"prob_a": -np.abs(floats(pairs)) / 8, "prob_b": floats(pairs) / 8}
    labels = list(range(3, 3 + classes))
    check(
        "SVMClassifier",
        floats(22, 7),
        classlabels_ints=labels,
        vectors_per_class=per_class,
        **model,
    )


@pytest.mark.parametrize("one_class", [0, 1])
def test_svm_regressor(one_class):
    model = machine("RBF", 40) | {"coefficients": floats(40), "rho": [0.1], "n_supports": 40}
    check("SVMRegressor", floats(22, 7), one_class=one_class, **model)


X = f32([[1, -4, np.nan], [0, 0, 0], [2, 0.5, -1]])
FINITE = np.nan_to_num(X)
IDS = i64([[3, 7], [-1, 3]])
NAMES = texts([["dog", ""], ["cat", "bée"]])
CASES = [
    ("ArrayFeatureExtractor", [X, i64([[2], [0]])], {}),
    ("ArrayFeatureExtractor", [texts(WORDS), i64([4, 1, 1])], {}),
    ("Binarizer", [FINITE], {"threshold": 0.5}),
    (
        "CategoryMapper",
        [NAMES],
        {"cats_strings": WORDS, "cats_int64s": range(5), "default_int64": 9},
    ),
    (
        "CategoryMapper",
        [IDS],
        {"cats_strings": WORDS, "cats_int64s": range(5), "default_string": "?"},
    ),
    ("FeatureVectorizer", [X, X, X], {"inputdimensions": [3, 2, 5]}),
    ("Imputer", [X], {"imputed_value_floats": [7.0, 8.0, 9.0], "replaced_value_float": np.nan}),
    ("Imputer", [IDS], {"imputed_value_int64s": [5], "replaced_value_int64": -1}),
    ("LabelEncoder", [NAMES], {"keys_strings": WORDS, "values_int64s": range(5)}),
    ("LabelEncoder", [NAMES], {"keys_strings": WORDS, "values_strings": WORDS[::-1]}),
    ("LabelEncoder", [IDS], {"keys_int64s": [7, 3], "values_floats": [0.5, 2.0]}),
    ("LabelEncoder", [X], {"keys_floats": [np.nan, 0.0], "values_int64s": [1, 2], "version": 4}),
    ("LabelEncoder", [IDS], {"classes_strings": WORDS, "default_string": "?", "version": 1}),
    (
        "LinearRegressor",
        [FINITE],
        {"coefficients": floats(6), "intercepts": [1.0, 2.0], "targets": 2},
    ),
    ("LinearRegressor", [FINITE], {"coefficients": floats(3)}),
    *[("Normalizer", [FINITE], {"norm": norm}) for norm in ["MAX", "L1", "L2"]],
    ("Normalizer", [i64([3, 4])], {"norm": "L2"}),
    ("OneHotEncoder", [IDS], {"cats_int64s": [7, 0, 3]}),
    ("OneHotEncoder", [FINITE], {"cats_int64s": [2, 0, -4]}),
    ("OneHotEncoder", [NAMES], {"cats_strings": WORDS}),
    ("Scaler", [X], {"offset": [1.0, 2.0, 3.0], "scale": [0.5, 2.0, -1.0]}),
    ("Scaler", [IDS], {"offset": [0.5], "scale": [3.0]}),
    (
        "SVMRegressor",
        [FINITE],
        {"coefficients": floats(3), "rho": [1.0], "kernel_params": [0.0] * 3},
    ),
]


@pytest.mark.parametrize(
    ("operator", "arrays", "attributes"), CASES, ids=[case[0] for case in CASES]
)
def test_features(operator, arrays, attributes):
    check(operator, *arrays, **attributes)


def test_an_empty_batch():
    trees = forest("class", range(3))
    g, outputs = node("TreeEnsembleClassifier", samples(0), classlabels_int64s=[5, 6, 7], **trees)
    assert [y.shape for y in g.session(*outputs).run(None, g.feeds)] == [(0,), (0, 3)]


@pytest.mark.parametrize(
    "labels", [{"classlabels_int64s": [9, 4, 7]}, {"classlabels_strings": WORDS[:3]}]
)
def test_zip_map(labels):
    g, outputs = node("ZipMap", FINITE, **labels)
    (keys,) = labels.values()
    (maps,) = g.session(*outputs).run(None, g.feeds)
    assert maps == [dict(zip(keys, row, strict=True)) for row in FINITE.tolist()]


@pytest.mark.parametrize(
    ("operator", "entries", "attributes"),
    [
        ("DictVectorizer", {"dog": 2.0, "ant": 0.5, "cat": 1.0}, {"string_vocabulary": WORDS}),
        ("DictVectorizer", {7: 2.0, 1: 0.5}, {"int64_vocabulary": [1, 2, 7]}),
        ("CastMap", {7: 2.5, 1: 0.5}, {}),
        ("CastMap", {3: 2.5, 1: -1.5}, {"map_form": "SPARSE", "max_map": 5, "cast_to": "TO_INT64"}),
    ],
)
def test_maps_as_inputs(operator, entries, attributes):
    g = Graph()
    keys = TensorProto.STRING if "dog" in entries else TensorProto.INT64
    values = helper.make_tensor_type_proto(TensorProto.FLOAT, [])
    g.inputs.append(helper.make_value_info("x", helper.make_map_type_proto(keys, values)))
    model = g.model(getattr(g, operator)("x", domain=ML, **attributes)).SerializeToString()
    sessions = despina.InferenceSession(model), onnxruntime.InferenceSession(model)
    assert_same(*(session.run(None, {"x": entries})[0] for session in sessions))


STUMP = {
    "n_targets": 1,
    "nodes_treeids": [0, 0, 0],
    "nodes_nodeids": [0, 1, 2],
    "nodes_featureids": [1, 0, 0],
    "nodes_values": [0.0] * 3,
    "nodes_modes": ["BRANCH_LT", "LEAF", "LEAF"],
    "nodes_truenodeids": [1, 0, 0],
    "nodes_falsenodeids": [2, 0, 0],
    "target_treeids": [0, 0],
    "target_nodeids": [1, 2],
    "target_ids": [0, 0],
    "target_weights": [1.0, 2.0],
}


@pytest.mark.parametrize(
    ("operator", "attributes", "message"),
    [
        ("TreeEnsembleRegressor", STUMP | {"nodes_truenodeids": [0, 0, 0]}, "cycle"),
        ("TreeEnsembleRegressor", STUMP | {"nodes_truenodeids": [5, 0, 0]}, "has no node 5"),
        ("TreeEnsembleRegressor", STUMP | {"nodes_featureids": [3, 0, 0]}, "read 4 features"),
        ("TreeEnsembleRegressor", STUMP | {"target_ids": [0, 1]}, "out of range"),
        ("TreeEnsembleRegressor", STUMP | {"nodes_values": [0.0]}, "has 1 values, not 3"),
        ("TreeEnsembleRegressor", STUMP | {"post_transform": "CUBE"}, '"CUBE"'),
        ("OneHotEncoder", {"cats_int64s": [0], "zeros": 0}, "no known category"),
        ("LabelEncoder", {"keys_strings": WORDS, "values_int64s": range(5)}, "keys are string"),
        ("ZipMap", {"classlabels_int64s": [1, 2]}, "takes 2 features"),
    ],
)
def test_mistakes_are_named(operator, attributes, message):
    g, outputs = node(operator, FINITE, **attributes)
    with pytest.raises(despina.Error, match=message):
        g.session(*outputs).run(None, g.feeds)
