"""Exact and approximate inference in discrete Bayesian networks.

Exact inference has four layers, which `variable_elimination` joins:

1. Network (`indexed_network`): variables, graph and tables, by index.
2. Evidence (`evidence` for one query, `observations` for a frame): validated states.
3. Plan (`query_plan`, on `elimination_order` and `buckets`): contraction steps over factor
   scopes. A plan depends on which variables are observed, and not on their states.
4. Execution (`execution`, on `contraction_kernel`; `decoding`): a plan's arithmetic.

The samplers (`sampling`) work on a `ConditionedNetwork`, and share the elimination order, the
buckets and the factor layout with exact inference. `missing_components` enumerates the missing
values of rows, where that costs less than a plan. `cutset_conditioning` likewise replaces the plan
of a row with noisy findings.
"""
