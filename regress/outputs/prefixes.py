"""What stands before a program's own text in a log: a CI system's time, then the labels of ctest or srun."""

_TIME = r"\d\d:\d\d:\d\d[.\d]*Z?\]? "

LABELLED = rf"(?:^|{_TIME})(?P<labels>(?: *\d+: )+)"
LINE_START = rf"(?:^|{_TIME})(?: *\d+: )*"  # For words that mean something only at the start of a line.
