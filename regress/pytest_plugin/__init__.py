"""The pytest plugin: suites as pytest items, and hit rates for Python tests."""

MARKER = "regress_repeat"
# A test's summary line travels in this property of its report, so that the line reaches xdist's controller too.
PROPERTY = "regress"
SIMULATION = "regress-simulation"  # The name of the plugin that `--regress-simulate` adds.
