"""Makes a launch's workload: its inputs, its expected outputs and its packed arguments."""

from collections.abc import Mapping
from functools import lru_cache
from typing import Any

import msgspec
import numpy as np

from regress.cache import read_blob, store_blob
from regress.errors import InputError, suggestion
from regress.isa.code_object import CodeObject, read_code_object
from regress.model import Argument, Case, Launch, Request
from regress.suite.arrays import contents_of, converted, read_array, scalar_of, shaped, type_of
from regress.suite.bodies import buffers_in, is_pointer, pointers_in
from regress.suite.functions import call
from regress.suite.judging import poison, with_expected
from regress.suite.kernarg import check_block, cluster_of, lay_out
from regress.suite.workload import Buffer, Workload


def workload_for(request: Request, seed: int) -> Workload:
    """Returns the same object for every attempt, unless the case varies its inputs."""
    launch = request.case.body
    if isinstance(launch, Launch) and launch.vary_inputs:
        return make_workload(request.case, _code_object(request.blobs["artifact"]), seed)
    return read_workload(request.blobs["workload"])


def store_workload(workload: Workload) -> str:
    return store_blob(msgspec.msgpack.encode(workload))


@lru_cache(maxsize=4)  # A gate alternates between two workloads.
def read_workload(digest: str) -> Workload:
    return msgspec.msgpack.decode(read_blob(digest), type=Workload)


@lru_cache(maxsize=4)
def _code_object(digest: str) -> CodeObject:
    return read_code_object(read_blob(digest), digest)


def make_workload(case: Case, code: CodeObject, seed: int = 0) -> Workload:
    launch = case.body
    assert isinstance(launch, Launch)
    kernel = code.kernel(launch.entry)
    check_block(launch, kernel)
    cluster = cluster_of(launch, kernel)
    kernarg, offsets = lay_out(launch, kernel)
    declared = buffers_in(launch.args)
    contents = {buffer.name: contents_of(buffer, case.params, seed) for buffer in declared}
    shared = {each.name: each.same_as for each in pointers_in(launch.args) if each.same_as is not None}
    buffers = [_buffer(buffer, contents[buffer.name], offsets, shared) for buffer in declared]
    expected = _expected(case, launch, contents | {name: contents[owner] for name, owner in shared.items()})
    if launch.vary_inputs and any(buffer.output and buffer.name not in expected for buffer in buffers):
        raise InputError("vary_inputs: inputs that vary need a `reference`")
    buffers = [_with_reference(each, *expected[each.name]) if each.name in expected else each for each in buffers]
    return Workload(kernel.name, launch.grid, launch.block, launch.shared_bytes, kernarg, tuple(buffers), cluster)


def _buffer(
    argument: Argument, contents: np.ndarray | None, offsets: Mapping[str, int], shared: Mapping[str, str]
) -> Buffer:
    dtype, shape = type_of(argument)
    return Buffer(
        argument.name,
        dtype,
        shape,
        poison(dtype, shape) if contents is None else contents.tobytes(),
        offsets[argument.name],
        output=argument.output,
        poisoned=contents is None,
        rtol=argument.rtol,
        atol=argument.atol,
        shared_offsets=tuple(offsets[name] for name, owner in shared.items() if owner == argument.name),
    )


def _with_reference(buffer: Buffer, value: Any, origin: str) -> Buffer:
    array = shaped(value, buffer.shape, origin)
    # With a tolerance, the expected values are not rounded to the buffer's type.
    dtype = buffer.dtype if buffer.rtol is None and buffer.atol is None else "float64"
    return with_expected(buffer, converted(array, dtype, origin).tobytes(), dtype)


def _expected(case: Case, launch: Launch, contents: Mapping[str, np.ndarray | None]) -> dict[str, tuple[Any, str]]:
    """Returns each output's expected value, with its origin for error messages."""
    outputs = [buffer for buffer in buffers_in(launch.args) if buffer.output]
    expected = {each.name: (read_array(each.expect, each.dtype), each.expect) for each in outputs if each.expect}
    if launch.reference is None:
        return expected
    inputs = {name: array for name, array in contents.items() if array is not None}
    inputs |= {each.name: _value(each, contents) for each in launch.args if not is_pointer(each)}
    answer = call(launch.reference, inputs, {**case.params, "inputs": inputs})
    wanted = [buffer.name for buffer in outputs if buffer.name not in expected]
    if not isinstance(answer, Mapping):
        if len(wanted) != 1 or answer is None:
            raise InputError(f"{launch.reference} must return a dict with the outputs {wanted} by name")
        answer = {wanted[0]: answer}
    names = [buffer.name for buffer in outputs]
    if unknown := [str(name) for name in answer if name not in names]:
        raise InputError(
            f"{launch.reference} returns {unknown[0]!r}, which is no output; {suggestion(unknown[0], names)}"
        )
    if missing := [name for name in wanted if name not in answer]:
        raise InputError(f"{launch.reference} returns nothing for the output {missing[0]!r}; add it")
    return expected | {name: (answer[name], f"{launch.reference}, for {name!r},") for name in wanted}


def _value(argument: Argument, contents: Mapping[str, np.ndarray | None]) -> Any:
    if argument.fields:
        return {field.name: _value(field, contents) for field in argument.fields}
    return contents[argument.name] if is_pointer(argument) else scalar_of(argument)
