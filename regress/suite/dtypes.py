"""The element types that a suite can name. A suite packs narrower types into `uint8` itself."""

ITEM_BYTES = {
    "bool": 1,
    **{f"{kind}{bits}": bits // 8 for kind in ("int", "uint") for bits in (8, 16, 32, 64)},
    **{f"float{bits}": bits // 8 for bits in (16, 32, 64)},
    "bfloat16": 2,
    **dict.fromkeys(("float8_e4m3fn", "float8_e5m2", "float8_e4m3fnuz", "float8_e5m2fnuz", "float8_e8m0fnu"), 1),
}


def numpy_name(dtype: str) -> str:
    """Returns the name, having registered it with NumPy. Importing ml_dtypes is slow, so it is done on demand."""
    if dtype.startswith(("bfloat", "float8")):
        import ml_dtypes  # noqa: F401
    return dtype


def is_float(dtype: str) -> bool:
    return "float" in dtype
