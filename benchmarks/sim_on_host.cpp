// The everyday kernels compiled for the host, for `benchmarks.sim_speed`. Each thread of a workgroup is a coroutine,
// and a barrier or a shuffle gives way to the next, as in HIP's implementations for CPUs.
#include <algorithm>
#include <cstdint>
#include <cstring>

struct Triple {
    unsigned x, y, z;
};
static Triple threadIdx, blockIdx, blockDim, gridDim;

constexpr int MOST_THREADS = 256, STACK_BYTES = 16384 + 64;
alignas(64) static char stacks[MOST_THREADS][STACK_BYTES];
static void *resume_points[MOST_THREADS][5], *scheduler[5];
static bool ended[MOST_THREADS];
static unsigned current;
static std::uint64_t arguments[6];
static void (*kernel)(std::uint64_t, std::uint64_t, std::uint64_t, std::uint64_t, std::uint64_t, std::uint64_t);

[[noreturn, gnu::noinline]] static void jump(void** to) { __builtin_longjmp(to, 1); }

[[gnu::noinline]] static void __syncthreads() {
    if (!__builtin_setjmp(resume_points[current])) jump(scheduler);
}

static int __shfl_down(int value, int distance) {
    static int offered[MOST_THREADS];
    offered[current] = value;
    __syncthreads();
    const int taken = offered[current % 32 + distance < 32 ? current + distance : current];
    __syncthreads();
    return taken;
}

template <class T>
static void atomicAdd(T* sum, T value) {
    *sum += value;
}

using std::max, std::min;
#define __global__
#define __constant__ static const
#define __shared__ thread_local
#define address_space(number) unused
#define __builtin_amdgcn_s_wait_asynccnt(count)
#define __builtin_amdgcn_global_load_async_to_lds_b128(global, lds, ...) std::memcpy(lds, global, 16)
#define __builtin_amdgcn_global_store_async_from_lds_b128(global, lds, ...) std::memcpy(global, lds, 16)
extern "C" {
thread_local int running[MOST_THREADS]; // The dynamic LDS of `scan`.
}
#include KERNELS

[[noreturn]] static void run_thread() {
    kernel(arguments[0], arguments[1], arguments[2], arguments[3], arguments[4], arguments[5]);
    ended[current] = true;
    jump(scheduler);
}

[[gnu::noinline]] static void give_turn(bool is_first) {
    if (__builtin_setjmp(scheduler)) return;
    if (!is_first) jump(resume_points[current]);
    asm volatile("mov %0, %%rsp; call *%1" : : "r"(stacks[current] + STACK_BYTES), "r"(run_thread) : "memory");
}

static void run_workgroup() {
    std::fill_n(ended, MOST_THREADS, false);
    for (bool is_first = true, any_left = true; any_left; is_first = false) {
        any_left = false;
        current = 0;
        for (threadIdx.z = 0; threadIdx.z < blockDim.z; threadIdx.z++) {
            for (threadIdx.y = 0; threadIdx.y < blockDim.y; threadIdx.y++) {
                for (threadIdx.x = 0; threadIdx.x < blockDim.x; threadIdx.x++, current++) {
                    if (!ended[current]) give_turn(is_first);
                    any_left |= !ended[current];
                }
            }
        }
    }
}

extern "C" void launch(decltype(kernel) function, const Triple* grid, const Triple* block, const std::uint64_t* given) {
    kernel = function;
    gridDim = *grid;
    blockDim = *block;
    std::copy_n(given, 6, arguments);
    for (blockIdx.z = 0; blockIdx.z < gridDim.z; blockIdx.z++) {
        for (blockIdx.y = 0; blockIdx.y < gridDim.y; blockIdx.y++) {
            for (blockIdx.x = 0; blockIdx.x < gridDim.x; blockIdx.x++) run_workgroup();
        }
    }
}
