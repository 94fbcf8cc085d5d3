"""The reference on Spark, for traces larger than one machine.

Events move between workers as Arrow batches. The stages, in order: `chunks`, `survey`, `arrival`,
`cutting`, `matching` and `output`. `stages` runs them.
"""
