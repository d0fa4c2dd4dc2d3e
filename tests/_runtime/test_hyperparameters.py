import numpy as np
import pytest
from sklearn.utils import check_random_state

import bayeskit as bk
from bayeskit._runtime.hyperparameters import validate_choice, validate_integer
from bayeskit._runtime.random_state import to_generator, to_legacy_generator, to_seed


@pytest.mark.parametrize("create_state", [int, np.random.default_rng, np.random.RandomState])
def test_every_random_state_type_is_reproducible(create_state):
    assert to_seed(create_state(3)) == to_seed(create_state(3)) != to_seed(create_state(4))
    for generator in to_generator, to_legacy_generator:
        assert generator(create_state(3)).random() == generator(create_state(3)).random()


@pytest.mark.parametrize("create_state", [np.random.default_rng, np.random.RandomState])
def test_seeding_advances_generator(create_state):
    generator = create_state(0)
    assert to_seed(generator) != to_seed(generator)


def test_legacy_generator_matches_scikit_learn():
    assert to_legacy_generator(7).rand() == check_random_state(7).rand()


@pytest.mark.parametrize("seed", [-1, "x", 0.5])
def test_rejects_invalid_random_state(seed):
    with pytest.raises(bk.InputError, match="random_state must be"):
        to_legacy_generator(seed)
    with pytest.raises(bk.InputError, match="random_state must be"):
        bk.evaluate(bk.NaiveBayes(), [["a"], ["b"]] * 2, [0, 1] * 2, cv=2, random_state=seed)


@pytest.mark.parametrize("value", [0, 1001, 2.0, True, "2", None])
def test_rejects_non_integer_or_out_of_range_value(value):
    assert validate_integer("n", np.int16(1000), 1, 1000) == 1000
    with pytest.raises(bk.InputError, match="n must be a whole number from 1 to 1,000, not "):
        validate_integer("n", value, 1, 1000)


@pytest.mark.parametrize("value", ["c", ["a"], None])
def test_invalid_choice_error_lists_choices(value):
    with pytest.raises(bk.InputError, match="method must be 'a' or 'b', not "):
        validate_choice("method", value, {"a": 1, "b": 2})
