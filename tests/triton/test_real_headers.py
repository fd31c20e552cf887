"""Our HIP headers and runtime against AMD's own headers and device library, which are in Triton's wheel."""

import re
import subprocess

import pytest
from msgspec.structs import replace

from regress.toolchains.rocm import HEADERS
from tests.runtime.running import Simulator, build, scenarios_in

# Newer than the headers in the wheel, whose launcher writes the number 4 and three integers itself.
NEWER = {"hipLaunchAttributeClusterDimension", "clusterDim", "x", "y", "z"}
# The wheel lacks hip_ext.h, and so this call.
EXTENSIONS = {"hipExtModuleLaunchKernel"}

PROBE = """
#include <hip/hip_runtime_api.h>
#include <cstddef>
#include <cstdio>
#include <typeinfo>
#define TYPE_OF(field) typeid(decltype(field)).name()
#define NUMBER(name) printf(#name " %%lld\\n", (long long)(name));
#define FIELD(type, field) printf(#type "." #field " %%zu %%s\\n", offsetof(type, field), TYPE_OF(type::field));
#define CALL(name, ...) { using Ours = __VA_ARGS__; printf(#name " %%zu\\n", sizeof(static_cast<Ours*>(&::name))); }
int main() {
%s
}
"""


def header(name):
    return re.sub(r"//.*", "", (HEADERS / "hip/detail" / name).read_text())


def constants():
    text = header("api_codes.h") + header("api_types.h")
    enumerators = [
        name for body in re.findall(r"enum \w+ {(.*?)}", text, re.DOTALL) for name in re.findall(r"(?i)\bhip\w+", body)
    ]
    return [name for name in enumerators + re.findall(r"#define (\w+) [(\d]", text) if name not in NEWER]


def structures():
    """The names of the fields of each, apart from bit fields."""
    found = re.findall(r"(?:struct|union) (\w+) {((?:[^{}]|{[^{}]*})*)}", header("api_types.h"))
    return {name: set(re.findall(r"([a-zA-Z]\w*)(?:\[\d+\])?[,;]", body)) - NEWER for name, body in found}


def calls():
    """The type of each, which must be one of the real overloads."""
    found = re.findall(r"^(hipError_t|const char\*) (\w+)\((.*?)\);", header("api_calls.h"), re.DOTALL | re.MULTILINE)
    return {name: f"{result}({re.sub(r' = [^,]+', '', parameters)})" for result, name, parameters in found}


def probe(include, folder):
    lines = [f"NUMBER({name})" for name in constants()]
    for name, fields in structures().items():
        lines += [
            f"NUMBER(sizeof({name})) NUMBER(alignof({name}))",
            *(f"FIELD({name}, {each})" for each in sorted(fields)),
        ]
    lines += [f"CALL({name}, {kind})" for name, kind in calls().items() if name not in EXTENSIONS]
    (folder / "probe.cpp").write_text(PROBE % "\n".join(lines))
    command = ["g++", "-w", "-D__HIP_PLATFORM_AMD__", "-I", include, "probe.cpp", "-o", "probe"]
    subprocess.run(command, cwd=folder, check=True)
    return subprocess.check_output([folder / "probe"], text=True).splitlines()


@pytest.fixture
def simulate(llvm, tmp_path):
    return Simulator(llvm(22).objdump, tmp_path)


@pytest.fixture
def rocm(packages):
    return packages / "triton/backends/amd"


@pytest.fixture
def built(llvm, rocm, tmp_path):
    return lambda source: build(source, replace(llvm(22), rocm=str(rocm)), tmp_path)


def test_constants_layouts_and_declarations_agree(rocm, tmp_path):
    assert len(constants()) > 250
    assert len(structures()["hipDeviceProp_t"]) > 100
    assert len(calls()) > 140
    assert probe(HEADERS, tmp_path) == probe(rocm / "include", tmp_path)


def test_sound_programs_built_with_them_pass(built, simulate):
    program = built("calls.hip")
    for scenario in scenarios_in("calls.hip"):
        ran = simulate(program, scenario)
        assert (ran.status, ran.output, ran.events) == (0, "", []), scenario


def test_amds_device_library_prints_and_asserts(built, simulate):
    program = built("events.hip")
    on_host, on_device = simulate(program, "formats").output.splitlines()
    assert on_device == on_host
    assert len(set(simulate(program, "places").output.split())) == 42
    ran = simulate(program, "assertion")
    assert ran.status == 0
    assert ran.events[0][1].endswith("Device-side assertion `*value == 1' failed.")
