"""Planning the jobs of `train` and `test`, and running each from its config.

`grid` lists the jobs, and `keys` and `settings` refuse plain mistakes before PyTorch loads. A
`Resolver` then completes and checks each config, and `outcome` runs the jobs of its `Plan`.
"""

from typing import Any

Config = dict[str, Any]
"""A config holds a job's settings, or those of one of its parts, as plain values."""
