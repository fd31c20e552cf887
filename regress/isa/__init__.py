"""AMDGPU machine code: how to read it, and how to check it without running it.

The modules at this level read code objects and describe single instructions. The simulator shares them.
The sub-packages are the static checks, from the bottom up: `flow`, `addresses`, `rules`, `pipeline` and `checks`.
"""
