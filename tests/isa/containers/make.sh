#!/bin/sh
# Makes the files beside it: what clang itself makes of two sources for two targets. They are kept because this takes
# clang-offload-bundler (Debian's clang-tools-22), which the other tests do without. Arguments go to clang.
set -eu
cd "$(dirname "$0")"

cat >source.hip <<END
struct dim3 { unsigned x, y, z; };
extern "C" int hipLaunchKernel(const void*, dim3, dim3, void**, unsigned long, void*);
extern "C" __attribute__((global)) void NAME(int* out) { *out = 1; }
END

build() {
  name=$1
  shift
  clang-22 -O2 -fPIC -nogpulib -nogpuinc --offload-arch=gfx1250 --offload-arch=gfx950 --no-offload-new-driver \
    -fhip-new-launch-api -DNAME="$name" "$@" -c source.hip -o "$name"
}

build bundle --offload-device-only "$@"
build compressed --offload-device-only --offload-compress "$@"
build relocatable -fgpu-rdc "$@"
build first "$@"
build second --offload-compress "$@"
ld.lld-22 -shared first second -o library
rm second source.hip
