"""The JSON form of an influence diagram's solution."""

import polars as pl

from bayeskit.networks.influence.solution import DiagramSolution


def serialize_solution(solution: DiagramSolution) -> bytes:
    """Encode the expected utility, and each policy as a list of rows, as one JSON object.

    Polars encodes the rows, of which a policy may have millions.
    """
    policies = {name: frame.to_struct().implode() for name, frame in solution.policies.items()}
    members = {
        "expected_utility": [solution.expected_utility],
        "is_optimal": [solution.is_optimal],
        "policies": pl.DataFrame(policies).to_struct() if policies else [{}],
    }
    return pl.DataFrame(members).write_ndjson().rstrip().encode()
