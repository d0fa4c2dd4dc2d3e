"""Networks of yes/no variables, in a compact notation."""

import numpy as np

import bayeskit as bk


def create_binary_network(**families):
    """Return a network from each variable's (space-separated parents, P(yes | parents))."""
    parents = {name: names.split() for name, (names, _) in families.items()}
    tables = {name: np.stack([p, 1 - np.array(p)], -1) for name, (_, p) in families.items()}
    return bk.Network({name: ["yes", "no"] for name in families}, parents, tables)
