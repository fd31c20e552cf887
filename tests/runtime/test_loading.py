"""How the runtime gets into a program, and how the program's device code gets into the simulator."""

import re
import struct
import subprocess
import sys
import zlib

import pytest
import zstandard

from regress.hip_runtime.environment import runtime_library

NO_GPU = "int hipGetDeviceCount(int *count) { *count = 0; return 100; }"
COUNTS = """
#include <stdio.h>
int hipGetDeviceCount(int *);
int main(void) { int count; hipGetDeviceCount(&count); printf("%d\\n", count); }
"""
KERNELS = 'extern "C" __global__ void used() {}\nextern "C" __global__ void unused() {}\n'
LAUNCHES = """
import ctypes, sys
hip, module, function = ctypes.CDLL("libamdhip64.so"), ctypes.c_void_p(), ctypes.c_void_p()
print(
    hip.hipModuleLoadData(ctypes.byref(module), open(sys.argv[1], "rb").read())
    or hip.hipModuleGetFunction(ctypes.byref(function), module, b"used")
    or hip.hipModuleLaunchKernel(function, 1, 1, 1, 1, 1, 1, 0, None, None, None)
    or hip.hipDeviceSynchronize()
)
"""


def gcc(source, output, *flags):
    subprocess.run(["gcc", "-x", "c", "-", "-x", "none", "-o", output, *flags], input=source, text=True, check=True)
    return output


def installed_runtime(folder, soname):
    """A ROCm's library, on a host that has no GPU."""
    (folder / "versions").write_text("hip_4.2 { global: hip*; };")
    return gcc(NO_GPU, folder / soname, "-shared", "-fPIC", f"-Wl,-soname,{soname},--version-script,{folder}/versions")


def bundle(**code_objects):
    """As clang-offload-bundler's manual lays it out."""
    entries = {f"hipv4-amdgcn-amd-amdhsa--{arch}".encode(): code for arch, code in code_objects.items()}
    header, body = b"__CLANG_OFFLOAD_BUNDLE__" + struct.pack("<Q", len(entries)), b""
    for name, code in entries.items():
        header += struct.pack("<3Q", 4096 + len(body), len(code), len(name)) + name
        body += code
    return header.ljust(4096, b"\0") + body


def compressed(plain, version):
    layout, method, packed = {
        2: ("<4sHHIIQ", 0, zlib.compress(plain)),
        3: ("<4sHHQQQ", 1, zstandard.compress(plain)),
    }[version]
    return struct.pack(layout, b"CCOB", version, method, struct.calcsize(layout) + len(packed), len(plain), 0) + packed


@pytest.fixture
def launch(simulate, tmp_path):
    def run(image, **settings):
        (tmp_path / "image").write_bytes(image)
        return simulate(sys.executable, "-S", "-c", LAUNCHES, tmp_path / "image", **settings)

    return run


@pytest.mark.parametrize("soname", ["libamdhip64.so.6", "libamdhip64.so.7"])
def test_it_replaces_an_installed_runtime_in_a_grandchild_despite_an_rpath(simulate, tmp_path, soname):
    library = installed_runtime(tmp_path, soname)
    counts = gcc(COUNTS, tmp_path / "counts", library, f"-Wl,--disable-new-dtags,-rpath,{tmp_path}")
    assert subprocess.check_output([counts], text=True) == "0\n"
    ran = simulate("sh", "-c", f"sh -c '{counts}; true'; true")
    assert (ran.output, ran.report.processes) == ("1\n", 1)


def test_both_sonames_opened_by_path_are_one_runtime(simulate, tmp_path):
    script = "import ctypes, sys; new, old = map(ctypes.CDLL, sys.argv[1:])\n"
    script += "new.hipSetDevice(5); print(old.hipGetLastError())"
    libraries = [installed_runtime(tmp_path, f"libamdhip64.so.{version}") for version in (7, 6)]
    assert simulate(sys.executable, "-S", "-c", script, *libraries).output == "101\n"


def test_a_child_that_uses_no_hip_is_left_alone(simulate, tmp_path):
    """AddressSanitizer refuses to start after a preloaded library, and jemalloc needs static TLS."""
    tls = '__attribute__((tls_model("initial-exec"))) __thread char arena[4096]; int used(void) { return arena[9]; }'
    library = gcc(tls, tmp_path / "liballocator.so", "-shared", "-fPIC")
    plain = gcc("int used(void); int main(void) { return used(); }", tmp_path / "plain", library, "-fsanitize=address")
    ran = simulate(plain, ASAN_OPTIONS="detect_leaks=0")
    assert (ran.status, ran.output, ran.report.processes) == (0, "", 0)
    assert not re.search(r"libamdhip64|libstdc\+\+", simulate("cat", "/proc/self/maps").output)


def test_symbols_have_the_real_librarys_versions():
    exported = subprocess.check_output(["nm", "-D", "--defined-only", "-j", runtime_library()], text=True).split()
    assert {
        *("hipMalloc@@hip_4.2", "hipStreamBeginCapture@@hip_4.3", "hipMallocAsync@@hip_5.1"),
        *("hipGetDevicePropertiesR0600@@hip_6.0", "hipGetProcAddress@@hip_6.1", "hipDrvLaunchKernelEx@@hip_6.5"),
    } <= set(exported)


def test_every_call_that_hip_python_knows_exists(simulate):
    script = "from rocm.bindings import hip; names = [n for n in dir(hip) if n.startswith('hip')]\n"
    script += "calls = [n for n in names if 'cython_function' in type(getattr(hip, n)).__name__]\n"
    script += "print(len(calls) > 400, [n for n in calls if not hip.has_symbol(n)])"
    assert simulate(sys.executable, "-c", script).output == "True []\n"


@pytest.mark.parametrize("version", [None, 2, 3])
def test_a_bundle_gives_its_gfx1250_code(compile_kernel, launch, version):
    plain = bundle(gfx942=compile_kernel(KERNELS, arch="gfx942"), gfx1250=compile_kernel(KERNELS))
    ran = launch(compressed(plain, version) if version else plain)
    assert (ran.output, ran.report.launches) == ("0\n", 1)


def test_code_for_another_gpu_is_an_error_that_says_so(compile_kernel, launch):
    ran = launch(bundle(gfx942=compile_kernel(KERNELS, arch="gfx942")))
    assert ran.output.endswith("\n209\n")
    assert ran.events == [
        ("error", "the program's device code is for gfx942, and the simulator is a gfx1250; build it for gfx1250")
    ]


def test_only_what_is_launched_is_decoded_and_only_once_unless_it_is_damaged(compile_kernel, launch, tmp_path):
    image, cache = compile_kernel(KERNELS), {"REGRESS_HIP_CACHE": f"{tmp_path}/record"}
    assert launch(image, **cache).output == "0\n"
    _, kernel = sorted(tmp_path.glob("record*"), key=lambda path: b"s_endpgm" in path.read_bytes())
    assert launch(image, **cache, REGRESS_HIP_DECODER="false").output == "0\n"
    kernel.write_bytes(kernel.read_bytes().replace(b"s_endpgm", b"s_endpgn"))
    broken = launch(image, **cache, REGRESS_HIP_DECODER="false")
    assert broken.events == [("machine", "the simulator's decoder of device code ended early")]
    assert launch(image, **cache).output == "0\n"
