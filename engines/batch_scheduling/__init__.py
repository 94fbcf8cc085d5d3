"""The split, process and merge framework of the batch-scheduling paper (its section 2).

A splitter cuts the stream into windows and a scheduler assigns each to an operator instance.
Instances share nothing: each gets its windows' events over a link. A merger restores the order.
The engines differ only in their schedulers.
"""

ENGINES = {
    "round-robin": "round_robin:RoundRobin",
    "reactive": "reactive:Reactive",
    "batch": "batch:Batch",
    "rip": "rip:Rip",
    "llsf": "llsf:Llsf",
}
