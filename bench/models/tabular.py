"""Classical models, trained here on scikit-learn's data and exported by the usual converters."""

from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxmltools
import skl2onnx
from onnxmltools.convert.common.data_types import FloatTensorType
from skl2onnx.common import data_types
from sklearn import datasets
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.ensemble import RandomForestClassifier
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.svm import SVC

from .samples import SENTENCES
from .store import Array, Feed


def digits() -> tuple[Array, Array]:
    features, labels = datasets.load_digits(return_X_y=True)
    return features.astype(np.float32), labels


def with_gaps(features: Array) -> Array:
    missing = np.random.default_rng(0).random(features.shape) < 0.05
    return np.where(missing, np.nan, features).astype(np.float32)


def save_boosted(convert: Any, model: Any, features: Array, path: Path) -> list[Feed]:
    types = [("features", FloatTensorType([None, features.shape[1]]))]
    onnx.save(convert(model, initial_types=types), path)
    return [{"features": features[:rows]} for rows in (1000, 1)]


def lightgbm_classifier(path: Path) -> list[Feed]:
    import lightgbm

    features, labels = digits()
    model = lightgbm.LGBMClassifier(n_estimators=30, n_jobs=1, random_state=0, verbose=-1)
    model.fit(with_gaps(features), labels)
    return save_boosted(onnxmltools.convert_lightgbm, model, with_gaps(features), path)


def xgboost_regressor(path: Path) -> list[Feed]:
    import xgboost

    features, targets = datasets.make_friedman1(4000, 20, noise=1, random_state=0)
    model = xgboost.XGBRegressor(n_estimators=200, n_jobs=1).fit(with_gaps(features), targets)
    return save_boosted(onnxmltools.convert_xgboost, model, with_gaps(features), path)


def forest(path: Path) -> list[Feed]:
    numbers, labels = digits()
    numbers, width = with_gaps(numbers), numbers.shape[1]
    colours = np.array(["red", "green", "blue", "mauve"])[labels[:, None] % 4]
    columns = make_column_transformer(
        (make_pipeline(SimpleImputer(), StandardScaler()), list(range(width))),
        (OneHotEncoder(handle_unknown="ignore"), [width]),
    )
    model = make_pipeline(columns, RandomForestClassifier(50, max_depth=10, random_state=0))
    model.fit(np.hstack([numbers.astype(object), colours]), [f"digit {label}" for label in labels])
    types = [
        ("numbers", data_types.FloatTensorType([None, width])),
        ("colour", data_types.StringTensorType([None, 1])),
    ]
    onnx.save(skl2onnx.convert_sklearn(model, initial_types=types), path)
    unseen = {"numbers": numbers[:1], "colour": np.array([["beige"]])}
    return [{"numbers": numbers[:1000], "colour": colours[:1000]}, unseen]


def svm(path: Path) -> list[Feed]:
    features, labels = digits()
    classifier = CalibratedClassifierCV(SVC(), cv=2, ensemble=False)
    model = make_pipeline(StandardScaler(), PCA(24, random_state=0), classifier)
    onnx.save(skl2onnx.to_onnx(model.fit(features, labels), features[:1]), path)
    return [{"X": features[:rows]} for rows in (200, 1)]


def tfidf(path: Path) -> list[Feed]:
    random, everything = np.random.default_rng(0), " ".join(SENTENCES).split()
    labels = random.integers(len(SENTENCES), size=500)
    pools = [sentence.split() * 2 + everything for sentence in SENTENCES]
    texts = np.array([" ".join(random.choice(pools[label], 40)) for label in labels])
    model = make_pipeline(TfidfVectorizer(ngram_range=(1, 2)), LogisticRegression())
    types = [("text", data_types.StringTensorType([None]))]
    # The default locale, en_US, is one that ONNX Runtime needs the system to have.
    options = {TfidfVectorizer: {"locale": "C"}}
    exported = skl2onnx.convert_sklearn(model.fit(texts, labels), "tfidf", types, options=options)
    onnx.save(exported, path)
    return [{"text": texts[:rows]} for rows in (100, 1)]
