"""The element types that a suite can name. Types under a byte are packed into `uint8` by the suite itself."""

ITEM_BYTES = {
    "bool": 1,
    **{f"{kind}{bits}": bits // 8 for kind in ("int", "uint") for bits in (8, 16, 32, 64)},
    **{f"float{bits}": bits // 8 for bits in (16, 32, 64)},
    "bfloat16": 2,
    **dict.fromkeys(("float8_e4m3fn", "float8_e5m2", "float8_e4m3fnuz", "float8_e5m2fnuz", "float8_e8m0fnu"), 1),
}


def numpy_name(dtype: str) -> str:
    """The same name, once NumPy knows it. ml_dtypes can take a second to import, so it waits until it is needed."""
    if dtype.startswith(("bfloat", "float8")):
        import ml_dtypes  # noqa: F401
    return dtype


def is_float(dtype: str) -> bool:
    return "float" in dtype
