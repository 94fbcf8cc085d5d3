"""Column-based delayed processing of TESLA rules, on the CPU and the GPU.

| the paper's part | module |
| --- | --- |
| columns (4.2, 5.2) | `shape`, `columns`, `search` |
| Algorithm 1 (4.1, 5.1) | `automata`, `transitions` |
| Algorithm 2 (4.2, 5.2) | `sequences` |
| circular buffers, and the host's side of the GPU (5.3) | `rings`, `launches` |
| the kernels (5.3, 5.4) | `threads`, run by `modelled` or by `cuda_kernels` |
| the real device | `cuda`, `cuda_device`, `cuda_feed` |
| several rules (5.5, 5.6) | `residence`, `pool`, `placement` |
"""

ENGINES = {"aip": "cpu:Aip", "cdp": "cpu:Cdp", "cdp-gpu": "gpu:CdpGpu"}
REAL_ENGINES = {"cdp-cuda": "cuda:CdpCuda"}
