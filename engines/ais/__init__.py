"""Active instance stacks: matching straight on a disordered stream.

After Li, Liu, Ding, Rundensteiner and Mani, "Event Stream Processing with Out-of-Order Data
Arrival" (DEPSA 2007). Their sequence scan and construction (SSC) is in `scan`, `stacks` and
`construction`, and its purge (PSSC) in `purge`. `negation` and `merger` go beyond them.
"""

ENGINES = {"ais": "engine:Ais"}
