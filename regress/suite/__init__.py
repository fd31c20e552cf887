"""TOML to cases: schema, params, kernel arguments and references."""
