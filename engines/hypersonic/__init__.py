"""HYPERSONIC: hybrid state and data parallelism.

A splitter feeds a chain of agents, one for each state of the automaton. An agent's workers join its
event stream with its match stream, and a merger orders what the last agent finds.
"""

ENGINES = {"hypersonic": "engine:Hypersonic", "state-parallel": "engine:StateParallel"}
