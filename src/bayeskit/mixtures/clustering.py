"""Clustering a table with the type of mixture that suits its columns."""

from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from typing import Any, Literal

from bayeskit._runtime.exceptions import (
    InputError,
    deduplicate_warnings,
    defer_warnings,
    format_list,
)
from bayeskit._runtime.hyperparameters import validate_choice
from bayeskit._runtime.parallel import limit_threads
from bayeskit.data.schema import ColumnType, Schema
from bayeskit.data.streams.training_stream import to_unlabelled_source
from bayeskit.mixtures.columns import infer_mixture_schema
from bayeskit.mixtures.gaussian.model import GaussianMixture
from bayeskit.mixtures.latent_class.model import LatentClass
from bayeskit.mixtures.row_initialization import RowInitialization

_GAUSSIAN_DEFAULTS = {"n_init": 3}


class NonNumericColumnsError(InputError):
    """A Gaussian mixture was requested for a table whose `columns` hold labels or text."""

    def __init__(self, columns: Sequence[Any]) -> None:
        message = (
            t"a Gaussian mixture needs numbers, not labels: leave out {format_list(columns)}, "
            t'or use model="latent"'
        )
        super().__init__(message)
        self.columns = columns

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.columns,)


def fit_mixture(
    X: Any,
    sample_weight: Any = None,
    *,
    model: Literal["latent", "gaussian"] | None = None,
    categorical: Sequence[Any] = (),
    initialization: RowInitialization | None = None,
    latent_settings: Mapping[str, Any] = frozendict(),
    **settings: Any,
) -> GaussianMixture | LatentClass:
    """Fit a Gaussian mixture if every feature is numeric, and latent classes otherwise.

    Parameters
    ----------
    X : table
        A frame, an array or a table in chunks. Identifiers are left out.
    sample_weight : array of shape (rows,) or str, optional
        The weights of the rows, or the name of the column that holds them.
    model : {"latent", "gaussian"}, optional
        Overrides the choice.
    categorical : sequence
        Columns that are categorical, whatever they hold.
    initialization : RowInitialization, optional
        The initial parameters, which imply a Gaussian mixture.
    latent_settings : mapping, optional
        Hyperparameters that apply only to latent classes. Initial parameters imply that model.
    **settings
        Hyperparameters that both mixtures take, such as `n_components` and `random_state`.

    Returns
    -------
    GaussianMixture or LatentClass
        The fitted model.
    """
    if model is not None:
        validate_choice("model", model, ["gaussian"] if initialization else ["latent", "gaussian"])
    elif initialization:
        model = "gaussian"
    elif "probabilities_init" in latent_settings:
        model = "latent"
    with deduplicate_warnings():
        if model != "latent":
            with limit_threads(settings.get("n_jobs")):
                rows = to_unlabelled_source(X, sample_weight)
                schema = infer_mixture_schema(rows, categorical or "auto", "auto")[0].schema
            label_columns = categorical or _find_label_columns(schema)
            if model == "gaussian" and label_columns:
                raise NonNumericColumnsError(label_columns)
            if model == "gaussian" or (not label_columns and _has_only_numeric_features(schema)):
                return _fit_gaussian_mixture(X, sample_weight, schema, initialization, settings)
        latent = LatentClass(categorical=categorical or "auto", **{**settings, **latent_settings})
        # With tol=0, EM takes a fixed number of steps, so it is not meant to converge.
        with defer_warnings() if latent_settings.get("tol") == 0 else nullcontext():
            return latent.fit(X, None, sample_weight)


def _find_label_columns(schema: Schema) -> list[str]:
    return [
        str(name)
        for name, column_type in zip(schema.names, schema.column_types, strict=True)
        if column_type in (ColumnType.CATEGORICAL, ColumnType.TEXT)
    ]


def _has_only_numeric_features(schema: Schema) -> bool:
    """Ignore constant discrete columns, which say nothing about the model that suits the rest."""
    return bool(len(schema.numeric) and (schema.sizes == 1).all())


def _fit_gaussian_mixture(
    X: Any,
    sample_weight: Any,
    schema: Schema,
    initialization: RowInitialization | None,
    settings: dict[str, Any],
) -> GaussianMixture:
    settings = _GAUSSIAN_DEFAULTS | settings
    if initialization:
        column_types = zip(schema.names, schema.column_types, strict=True)
        features = {name for name, kind in column_types if kind != ColumnType.IDENTIFIER}
        settings |= initialization.build_settings(features)
    # A fixed number of steps is meant to stop before convergence, so its warnings are discarded.
    with defer_warnings() if initialization and initialization.step_count else nullcontext():
        return GaussianMixture(**settings).fit(X, None, sample_weight)
