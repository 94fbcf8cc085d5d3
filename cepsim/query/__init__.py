"""The query language: text, syntax tree, outline, and the plan that kernels run."""
