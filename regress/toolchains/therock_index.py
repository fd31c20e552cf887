"""Which of TheRock's nightlies exist: the spellings `therock@DATE` and `therock@FIRST..LAST`, and the index page."""

import json
import os
import re
from datetime import date

from regress.errors import InputError, MachineError
from regress.toolchains.install import version_key

PREFIX = "therock@"
URL_VARIABLE = "REGRESS_THEROCK_URL"
FAMILY_VARIABLE = "REGRESS_THEROCK_FAMILY"

_DEFAULT_FAMILIES = ("gfx125X-dcgpu", "multiarch")  # The first that a date has is used.
_CURRENT_URL = "https://nightly.repo.amd.com/rocm/core/tarball"
_EARLIER_URL = "https://rocm.nightlies.amd.com/tarball-multi-arch"
_MOVED_ON = "20260823"  # The first date at the current address.
_TARBALL = re.compile(r"therock-dist-linux-(?P<family>[\w-]+)-(?P<version>[\d.]+(?:a|rc))(?P<date>\d{8})\.tar\.gz")


def parse_dates(spec: str) -> tuple[str, str]:
    """The first and the last date of a range, as YYYYMMDD. For one nightly they are the same."""
    dates = spec.removeprefix(PREFIX).split("..")
    if len(dates) > 2 or not all(map(_is_date, dates)):
        raise InputError(f"{spec!r} names no nightly; write therock@20261105, or therock@20261001..20261105")
    if dates[0] > dates[-1]:
        raise InputError(f"{spec!r} ends before it starts; put the earlier date first")
    return dates[0], dates[-1]


def _is_date(text: str) -> bool:
    try:
        return f"{date.fromisoformat(text):%Y%m%d}" == text
    except ValueError:
        return False


def base_url(day: str) -> str:
    url = os.environ.get(URL_VARIABLE) or (_CURRENT_URL if day >= _MOVED_ON else _EARLIER_URL)
    if not re.fullmatch(r"https?://[\w.-]+(:\d{1,5})?(/[!-~]*)?", url, re.ASCII):
        raise InputError(f"{URL_VARIABLE} is {url!r}; give the http:// or https:// address of the folder of tarballs")
    return url.rstrip("/")


def families() -> tuple[str, ...]:
    return (chosen,) if (chosen := os.environ.get(FAMILY_VARIABLE)) else _DEFAULT_FAMILIES


def find_nightlies(spec: str) -> dict[str, str]:
    """The address of each tarball in the range, by date and oldest first. There is at least one."""
    first, last = parse_dates(spec)
    bases = dict.fromkeys([base_url(first), base_url(last)])
    listed = {day: url for base in bases for day, url in _read_index(base).items()}
    if found := {day: listed[day] for day in sorted(listed) if first <= day <= last}:
        return found
    before = max((day for day in listed if day < first), default=None)
    after = min((day for day in listed if day > last), default=None)
    nearest = " or ".join(f"{PREFIX}{day}" for day in (before, after) if day)
    advice = f"try {nearest}" if nearest else f"it lists none for {' or '.join(families())}; set {FAMILY_VARIABLE}"
    raise InputError(f"there is no nightly {spec} at {' or '.join(bases)}; {advice}")


def _read_index(base: str) -> dict[str, str]:
    """The page lists its files in a script, as `const files = [{"name": ...}, ...];`."""
    from regress.toolchains.fetching import fetch_page

    listing = re.split(r"const\s+files\s*=\s*", fetch_page(f"{base}/"))[-1]
    try:
        tarballs = [_TARBALL.fullmatch(file["name"]) for file in json.JSONDecoder().raw_decode(listing)[0]]
    except (ValueError, TypeError, KeyError, RecursionError) as error:
        raise MachineError(f"{base}/ is not an index of TheRock's tarballs; check {URL_VARIABLE}") from error
    wanted = [tarball for tarball in tarballs if tarball and tarball["family"] in families()]
    wanted.sort(key=lambda tarball: (-families().index(tarball["family"]), version_key(tarball["version"])))
    return {tarball["date"]: f"{base}/{tarball[0]}" for tarball in wanted}  # The last one of a date wins.
