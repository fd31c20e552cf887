"""AMDGPU target names, such as `gfx942:xnack-`, and which code runs on which GPU."""

TARGET_PATTERN = r"^gfx[0-9a-f]+(-strict|(-[0-9]+)?-generic)?(:[a-z]+[+-])*$"

# The processors that load each generic target's code. gfx1250-strict is the target of A0 silicon. It is no alias:
# a GPU that reports it refuses plain gfx1250 code.
_GENERIC_TARGETS = {
    "gfx9-4-generic": ("gfx942", "gfx950"),
    "gfx12-generic": ("gfx1200", "gfx1201"),
    "gfx12-5-generic": ("gfx1250", "gfx1250-strict", "gfx1251"),
}
_GFX1250_SUBSETS = ("gfx1250-strict", "gfx12-5-generic")


def processor_of(target: str) -> str:
    """The target without its features."""
    return target.partition(":")[0]


def instruction_set_of(target: str) -> str:
    """The processor whose instruction tables describe the target's code."""
    processor = processor_of(target)
    return "gfx1250" if processor in _GFX1250_SUBSETS else processor


def is_gfx1250(target: str) -> bool:
    return instruction_set_of(target) == "gfx1250"


def runs_on(code_target: str, gpu_target: str) -> bool:
    """Code for gfx942:xnack+ needs that feature, while code for plain gfx942 runs with or without it."""
    processor, *needed = code_target.split(":")
    gpu, *offered = gpu_target.split(":")
    return gpu in (processor, *_GENERIC_TARGETS.get(processor, ())) and set(needed) <= set(offered)
