"""SPECTRE: speculative parallel windows under consumption.

A splitter cuts the stream into windows. Operator instances on shared memory process *versions* of
them, each resting on a guess at what the earlier windows consume. A scheduler keeps the versions
in dependency trees, hands out the likeliest, and lets matches out once their version is valid.
"""

ENGINES = {"spectre": "spectre:Spectre"}
