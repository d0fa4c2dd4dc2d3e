"""Print all marginals of a BIF file as JSON, given evidence as NAME=STATE arguments."""

import json
import sys

import pyagrum

network = pyagrum.loadBN(sys.argv[1])
evidence = dict(argument.split("=", 1) for argument in sys.argv[2:])
engine = pyagrum.LazyPropagation(network)
engine.setNumberOfThreads(2)
engine.setEvidence(evidence)
engine.makeInference()
print(json.dumps({name: engine.posterior(name).tolist() for name in network.names() - {*evidence}}))
