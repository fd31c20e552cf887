"""TheRock's nightlies, from a server of our own on loopback."""

import hashlib
import io
import json
import random
import tarfile
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from regress.cache import cache_folder
from regress.errors import InputError, MachineError
from regress.toolchains import therock
from regress.toolchains.listing import list_toolchains, remove_toolchain
from regress.toolchains.resolve import check_spelling, expand_ranges, resolve_toolchain

PADDING = random.Random(1).randbytes(200_000)


def member(name, data=b"", kind=tarfile.REGTYPE, link="", mode=0o644):
    info = tarfile.TarInfo(name)
    info.size, info.type, info.linkname, info.mode = len(data), kind, link, mode
    return info, io.BytesIO(data)


def nightly(commit="f" * 40, *more, compiler="echo AMD clang version 23.0.0git"):
    members = [
        member(".", kind=tarfile.DIRTYPE),
        member("./llvm", kind=tarfile.SYMTYPE, link="lib/llvm"),
        member("./lib/llvm/bin/clang-23", f"#!/bin/sh\n{compiler}\n".encode(), mode=0o4755),
        member("./lib/llvm/bin/clang", kind=tarfile.SYMTYPE, link="clang-23"),
        member("./lib/padding", PADDING),
        member("./lib/same", kind=tarfile.LNKTYPE, link="./lib/padding"),
        member("./share/therock/therock_manifest.json", json.dumps({"the_rock_commit": commit}).encode()),
    ]
    with tarfile.open(fileobj=(buffer := io.BytesIO()), mode="w:gz") as tar:
        for info, data in [*members, *more]:
            tar.addfile(info, data)
    return buffer.getvalue()


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        site, name = self.server, self.path.removeprefix("/tarball/")
        index = f"<script>\nconst files = {json.dumps([{'name': each, 'mtime': 1} for each in site.files])};\n</script>"
        body = site.files.get(name) if name else index.encode()
        if body is None:
            return self.send_error(404)
        tag = f'"{hashlib.sha256(body).hexdigest()}"'
        resumes = site.has_ranges and self.headers["Range"] and self.headers.get("If-Range", tag) == tag
        start = int(self.headers["Range"][len("bytes=") : -1]) if resumes else 0
        self.send_response(206 if resumes else 200)
        self.send_header("Content-Length", len(body) - start)
        self.send_header("ETag", tag)
        self.end_headers()
        if name:
            site.downloads.append((name, start))
        return self.wfile.write(body[start : site.cuts.pop(0) if name and site.cuts else None])

    def log_message(self, *_):
        pass


class Site(HTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.files, self.downloads, self.has_ranges = {}, [], True
        self.cuts = []  # The offsets at which the next downloads break off.

    def add(self, day, data=None, family="multiarch", version="10.1.0a"):
        self.files[f"therock-dist-linux-{family}-{version}{day}.tar.gz"] = data or nightly(f"{day:040}")


@pytest.fixture(autouse=True)
def site(tmp_path, monkeypatch):
    """Every test has it, so that none can reach the default address."""
    with Site() as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setenv("REGRESS_THEROCK_URL", f"http://127.0.0.1:{server.server_port}/tarball")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setenv("REGRESS_CACHE", str(tmp_path / "cache"))
        monkeypatch.setattr("regress.toolchains.fetching.RETRY_PAUSES", (0,))
        monkeypatch.chdir(tmp_path)
        yield server
        server.shutdown()
    end_process()


def end_process():
    while therock._in_use:
        therock._in_use.popitem()[1].close()


def download(day):
    return therock.TheRockNightlies().download(f"therock@{day}")


def cached_days():
    return sorted(int(folder.stem[-8:]) for folder in cache_folder("toolchains").glob("therock-*"))


def test_a_nightly_is_downloaded_once_and_can_be_listed_and_removed(site, capsys):
    site.add(20261105)
    toolchain = resolve_toolchain("therock@20261105")
    assert (toolchain.name, toolchain.manifest_commit) == ("therock@20261105", f"{20261105:040}")
    assert "Downloading therock@20261105: 0 of 0 MB" in capsys.readouterr().err
    site.files.clear()
    assert resolve_toolchain("therock@20261105") == toolchain
    folder = download(20261105)
    assert (folder / "lib/same").read_bytes() == PADDING
    assert (folder / "llvm/bin/clang").stat().st_mode & 0o7777 == 0o755
    assert ("therock@20261105", "downloaded") in [(each.name, each.origin) for each in list_toolchains()]
    remove_toolchain("therock@20261105")
    assert [path.name for path in cache_folder("toolchains").iterdir() if path.is_dir()] == []


def test_a_nightly_builds_and_runs_a_kernel(site, regress, llvm):
    site.add(20261105, nightly(compiler=f'exec {llvm(22).compiler} "$@"'))
    regress("init")
    done = regress("run", "suites/example.toml", "-k", "drain=1", "-n", 1, "--toolchain", "therock@20261105", "--json")
    assert {(row["toolchain"], row["verdict"]) for row in done.json["results"]} == {("therock@20261105", "pass")}


def test_a_range_lists_the_dates_that_exist_without_downloading(site):
    for day, version in [(20261003, "10.0.0a"), (20261001, "7.15.0rc"), (20260930, "7.15.0a"), (20261004, "10.0.0a")]:
        site.add(day, b"-", version=version)
    site.add(20261002, b"-", family="multiarch-tests")
    site.add(20261002, b"-", family="gfx94X-dcgpu")
    expanded = expand_ranges(["llvm@22", "therock@20261001..20261003"])
    assert (expanded, site.downloads) == (["llvm@22", "therock@20261001", "therock@20261003"], [])
    with pytest.raises(InputError, match="try therock@20261001 or therock@20261003"):
        download(20261002)


def test_the_gfx125x_family_is_preferred_unless_another_is_set(site, monkeypatch):
    for family in ("gfx125X-dcgpu", "multiarch", "gfx950-dcgpu"):
        site.add(20261105, family=family)
    download(20261105)
    monkeypatch.setenv("REGRESS_THEROCK_FAMILY", "gfx950-dcgpu")
    download(20261105)
    assert [name.split("-")[3] for name, _ in site.downloads] == ["gfx125X", "gfx950"]


@pytest.mark.parametrize("dates", ["2026-11-05", "20261305", "latest", "20261105..20261001", "20261001..20261105"])
def test_a_bad_spelling_is_refused_before_any_download(dates):
    with pytest.raises(InputError, match=dates):
        check_spelling(f"therock@{dates}")


@pytest.mark.parametrize(
    ("has_ranges", "is_replaced", "start"), [(True, False, 90_000), (False, False, 0), (True, True, 0)]
)
def test_a_broken_download_goes_on_where_it_stopped(site, has_ranges, is_replaced, start):
    site.add(20261105)
    site.cuts = [50_000, 90_000, 0]
    with pytest.raises(MachineError, match="closed early"):
        download(20261105)
    site.has_ranges = has_ranges
    if is_replaced:
        site.add(20261105, nightly("another build"))
    assert (download(20261105) / "lib/padding").read_bytes() == PADDING
    assert [offset for _, offset in site.downloads] == [0, 50_000, 90_000, start]


def test_damage_in_transit_or_in_the_cache_is_never_used(site):
    damaged = bytearray(nightly())
    damaged[100_000] ^= 1
    site.add(20261105, bytes(damaged))
    with pytest.raises(MachineError, match="it is damaged"):
        download(20261105)
    site.add(20261105)
    (download(20261105) / "lib/padding").write_bytes(b"")
    assert (download(20261105) / "lib/padding").read_bytes() == PADDING


@pytest.mark.parametrize(
    "members",
    [
        lambda outside: [member("../../../outside/file", b"x")],
        lambda outside: [member(f"{outside}/file", b"x")],
        lambda outside: [member("link", kind=tarfile.SYMTYPE, link=str(outside)), member("link/file", b"x")],
        lambda outside: [member("link", kind=tarfile.SYMTYPE, link="../../../outside")],
        lambda outside: [member("hard", kind=tarfile.LNKTYPE, link=f"{outside}/kept"), member("hard", b"x")],
        lambda outside: [member("pipe", kind=tarfile.FIFOTYPE)],
        lambda outside: [member(".regress-whole")],
    ],
)
def test_an_archive_cannot_reach_outside_its_folder(site, tmp_path, members):
    (outside := tmp_path / "outside").mkdir()
    (outside / "kept").write_text("kept")
    site.add(20261105, nightly("f", *members(outside)))
    with pytest.raises(MachineError, match="was not unpacked"):
        download(20261105)
    assert ([path.read_text() for path in outside.iterdir()], cached_days()) == (["kept"], [])


def test_an_archive_past_the_size_limit_is_refused(site, monkeypatch):
    monkeypatch.setattr("regress.toolchains.unpacking.MAX_UNPACKED_BYTES", 1000)
    site.add(20261105)
    with pytest.raises(MachineError, match="it holds more than"):
        download(20261105)


def test_the_least_recently_used_nightlies_are_removed_unless_in_use(site, monkeypatch):
    monkeypatch.setenv("REGRESS_THEROCK_KEEP", "2")
    for day in (20261101, 20261102, 20261103):
        site.add(day)
        download(day)
    assert cached_days() == [20261101, 20261102, 20261103]
    end_process()
    download(20261101)
    assert cached_days() == [20261101, 20261103]
    end_process()
    download(20261102)
    assert cached_days() == [20261101, 20261102]


def test_a_wrong_address_is_named(site, monkeypatch):
    monkeypatch.setenv("REGRESS_THEROCK_URL", f"http://127.0.0.1:{site.server_port}/tarball/missing")
    with pytest.raises(MachineError, match=r"cannot read http://127\.0\.0\.1.*404"):
        download(20261105)
    site.files["missing/"] = b"<html>Welcome</html>"
    with pytest.raises(MachineError, match="is not an index"):
        download(20261105)
    monkeypatch.setenv("REGRESS_THEROCK_URL", "mirror/tarballs")
    with pytest.raises(InputError, match="REGRESS_THEROCK_URL"):
        download(20261105)
