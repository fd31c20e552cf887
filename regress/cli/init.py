import shlex
from pathlib import Path

import click

from regress.cli import options
from regress.cli.output import Output
from regress.errors import InputError
from regress.reports.document import Bullets, Code, Heading, Report
from regress.resources import shipped


@click.command("init")
@click.argument("folder", default=".", type=click.Path(file_okay=False, path_type=Path))
@options.output_options
def command(folder: Path, output: Output) -> None:
    """Write an example program, and a suite with its kernel and reference, into FOLDER. It overwrites nothing."""
    sources = {
        "repro.hip": shipped("examples") / "repro.hip",
        "suites/example.toml": shipped("suites") / "lds-drain.toml",
        **{f"kernels/{name}": shipped("kernels") / name for name in ("lds_pipeline.hip", "lds_pipeline.py")},
    }
    files = {folder / name: source.read_bytes() for name, source in sources.items()}
    if taken := [path for path, content in files.items() if path.exists() and path.read_bytes() != content]:
        raise InputError(f"{taken[0]} exists already, so nothing was written; try `regress init ANOTHER_FOLDER`")
    for path, content in files.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
    names = [str(path) for path in files]
    run = Code("\n".join(f"regress run {shlex.quote(name)} --toolchain llvm@22" for name in names[:2]), "sh")
    next_step = Heading("Run them (llvm@22 is downloaded if it is not installed)")
    output.deliver(Report({"files": names}, [Heading("Wrote"), Bullets(names), next_step, run]))
