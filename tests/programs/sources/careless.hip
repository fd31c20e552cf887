// Does what each argument names, and acts on no error. Any other argument is printed as a line.
#include <hip/hip_runtime.h>
#include <time.h>
#include <unistd.h>

__global__ void store(int* out, long index) { out[index] = 1; }

__global__ void race(int* out) {
  __shared__ int staged[64];
  staged[threadIdx.x] = threadIdx.x;
  __builtin_amdgcn_s_barrier();
  out[threadIdx.x] = staged[63 - threadIdx.x];
}

__global__ void guarded(int* out, int synchronises) {
  out[threadIdx.x] = 1;
  if (synchronises) __syncthreads();
}

__global__ void unmodelled(int* out) { *out = __builtin_amdgcn_s_getreg(23 | 31 << 11); }  // HW_ID1

__global__ void count(int* out, int rounds) {
  for (int i = 0; i < rounds; ++i) asm volatile("v_nop");
}

__global__ void spin(volatile int* out) {
  while (*out != 12345) {
  }
}

int main(int argc, char** argv) {
  int* out = nullptr;
  for (int i = 1; i < argc; ++i) {
    const auto is = [&](const char* word) { return strcmp(argv[i], word) == 0; };
    if (!out) (void)hipMalloc(&out, 256);
    if (is("unawaited")) {
      race<<<1, 64>>>(out);
      continue;
    }
    if (is("store")) store<<<1, 1>>>(out, 0);
    else if (is("fault")) store<<<1, 1>>>(out, 1L << 28);
    else if (is("race")) race<<<1, 64>>>(out);
    else if (is("guarded")) guarded<<<1, 64>>>(out, 0);
    else if (is("unmodelled")) unmodelled<<<1, 1>>>(out);
    else if (is("refused")) store<<<1, 4096>>>(out, 0);
    else if (is("empty")) store<<<0, 1>>>(out, 0);
    else if (is("ask")) (void)hipGetLastError();
    else if (is("spin")) spin<<<1, 1>>>(out);
    else if (is("slow")) {
      for (const time_t start = time(nullptr); time(nullptr) < start + 2; (void)hipDeviceSynchronize()) count<<<1, 32>>>(out, 500000);
    } else if (is("forever")) {
      for (;; (void)hipDeviceSynchronize()) count<<<1, 32>>>(out, 5000000);
    } else if (is("pause")) pause();
    else if (is("fail")) return 7;
    else {
      fputs(argv[i], stdout);
      if (!is("partial ")) puts("");
      continue;
    }
    (void)hipDeviceSynchronize();
  }
}
