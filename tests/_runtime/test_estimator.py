import numpy as np
import pytest
from sklearn import config_context
from sklearn.base import clone, is_classifier
from sklearn.exceptions import UnsetMetadataPassedError
from sklearn.model_selection import cross_validate

import bayeskit as bk


def test_repr_lists_only_changed_parameters():
    assert repr(bk.TAN()) == "TAN()"
    assert repr(bk.KDB(k=3, backoff=2)) == "KDB(backoff=2, k=3)"


def test_clone_copies_parameters():
    model = bk.NaiveBayes(categorical=["a"]).set_params(alpha=0.5)
    assert is_classifier(model)
    assert clone(model).get_params() == model.get_params()
    assert clone(model).categorical is not model.categorical


def test_rejects_unknown_parameter():
    with pytest.raises(ValueError, match="no parameter 'alfa'"):
        bk.NaiveBayes().set_params(alfa=1)


def test_routes_requested_metadata():
    X, y, params = np.linspace(0, 1, 8)[:, None], np.arange(8) % 2, {"sample_weight": np.full(8, 3)}
    with config_context(enable_metadata_routing=True):
        with pytest.raises(UnsetMetadataPassedError):
            cross_validate(bk.NaiveBayes(), X, y, cv=2, params=params)
        model = bk.NaiveBayes().set_fit_request(sample_weight=True)
        model = clone(model.set_score_request(sample_weight=False))
        results = cross_validate(model, X, y, cv=2, params=params, return_estimator=True)
    assert results["estimator"][0].class_count_.sum() == 12
