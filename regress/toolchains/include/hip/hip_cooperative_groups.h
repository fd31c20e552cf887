// Cooperative groups: the grid, the block, tiles within a wave, and the lanes that are active together.
#pragma once

#include "hip_runtime.h"

namespace cooperative_groups {

class thread_group {
 public:
  __device__ unsigned size() const { return size_; }
  __device__ unsigned num_threads() const { return size_; }
  __device__ unsigned thread_rank() const { return rank_; }
  __device__ bool is_valid() const { return scope_ != GRID || grid_barrier(); }
  __device__ __forceinline__ void sync() const {
    if (scope_ == WAVE) __syncwarp();
    else if (scope_ == BLOCK) __syncthreads();
    else sync_grid();
  }

 protected:
  enum Scope { WAVE, BLOCK, GRID };
  __device__ thread_group(Scope scope, unsigned size, unsigned rank) : scope_(scope), size_(size), rank_(rank) {}

  static __device__ unsigned volume(dim3 size) { return size.x * size.y * size.z; }
  static __device__ unsigned flat(dim3 index, dim3 size) { return (index.z * size.y + index.y) * size.x + index.x; }

 private:
  friend __device__ thread_group tiled_partition(const thread_group& parent, unsigned size);

  // A cooperative launch passes this as a hidden argument. The low half of `state` counts arrivals, and the high half
  // counts rounds.
  struct GridBarrier { char about_other_gpus[32]; unsigned state, blocks; };

  static __device__ GridBarrier* grid_barrier() {
    using Arguments = GridBarrier* const __attribute__((address_space(4)))*;
    return ((Arguments)__builtin_amdgcn_implicitarg_ptr())[11];
  }

  static __device__ __forceinline__ void sync_grid() {
    __threadfence();
    __syncthreads();
    if (flat(threadIdx, blockDim) == 0) {
      GridBarrier& barrier = *grid_barrier();
      const auto add = [&](unsigned amount) {
        return __scoped_atomic_fetch_add(&barrier.state, amount, __ATOMIC_ACQ_REL, __MEMORY_SCOPE_DEVICE);
      };
      const unsigned before = add(1);
      if ((before & 0xffff) == barrier.blocks - 1) add(0x10000 - barrier.blocks);
      while (__scoped_atomic_load_n(&barrier.state, __ATOMIC_ACQUIRE, __MEMORY_SCOPE_DEVICE) >> 16 == before >> 16)
        __builtin_amdgcn_s_sleep(1);
    }
    __syncthreads();
    __threadfence();
  }

  Scope scope_;
  unsigned size_, rank_;
};

struct thread_block : thread_group {
  __device__ thread_block() : thread_group(BLOCK, volume(blockDim), flat(threadIdx, blockDim)) {}
  static __device__ dim3 group_index() { return blockIdx; }
  static __device__ dim3 thread_index() { return threadIdx; }
  static __device__ dim3 group_dim() { return blockDim; }
  static __device__ dim3 dim_threads() { return blockDim; }
  static __device__ __forceinline__ void sync() { __syncthreads(); }
};

struct grid_group : thread_group {
  __device__ grid_group()
      : thread_group(GRID, num_blocks() * volume(blockDim), block_rank() * volume(blockDim) + flat(threadIdx, blockDim)) {}
  static __device__ dim3 group_dim() { return gridDim; }
  static __device__ unsigned num_blocks() { return volume(gridDim); }
  static __device__ unsigned block_rank() { return flat(blockIdx, gridDim); }
};

template <unsigned count, class _Parent = void> class thread_block_tile : public thread_group {
  static_assert(count && count <= 64 && !(count & (count - 1)), "a tile is a power of two of lanes in one wave");

 public:
  __device__ explicit thread_block_tile(const thread_group& parent)
      : thread_group(WAVE, count, parent.thread_rank() % count), tile_(parent.thread_rank() / count),
        tiles_((parent.size() + count - 1) / count) {}
  template <class _Other>
  __device__ thread_block_tile(const thread_block_tile<count, _Other>& same)
      : thread_group(same), tile_(same.meta_group_rank()), tiles_(same.meta_group_size()) {}

  static constexpr __device__ unsigned size() { return count; }
  static constexpr __device__ unsigned num_threads() { return count; }
  static __device__ __forceinline__ void sync() { __syncwarp(); }
  __device__ unsigned meta_group_rank() const { return tile_; }
  __device__ unsigned meta_group_size() const { return tiles_; }

  template <class _T> __device__ _T shfl(_T value, int rank) const { return __shfl(value, rank, count); }
  template <class _T> __device__ _T shfl_up(_T value, unsigned delta) const { return __shfl_up(value, delta, count); }
  template <class _T> __device__ _T shfl_down(_T value, unsigned delta) const { return __shfl_down(value, delta, count); }
  template <class _T> __device__ _T shfl_xor(_T value, unsigned flip) const { return __shfl_xor(value, flip, count); }
  __device__ unsigned long long ballot(int vote) const {
    return __ballot(vote) >> (__lane_id() & -count) & ~0ull >> (64 - count);
  }
  __device__ int any(int vote) const { return ballot(vote) != 0; }
  __device__ int all(int vote) const { return ballot(!vote) == 0; }

 private:
  unsigned tile_, tiles_;
};

class coalesced_group : public thread_group {
 public:
  __device__ explicit coalesced_group(unsigned long long lanes)
      : thread_group(WAVE, __popcll(lanes), __popcll(lanes & ((1ull << __lane_id()) - 1))), lanes_(lanes) {}

  template <class _T> __device__ _T shfl(_T value, int rank) const {
    unsigned long long from_rank_on = lanes_;
    for (rank %= size(); rank; --rank) from_rank_on &= from_rank_on - 1;
    return __shfl(value, __builtin_ctzll(from_rank_on));
  }
  template <class _T> __device__ _T shfl_up(_T value, unsigned delta) const {
    return shfl(value, thread_rank() - (thread_rank() < delta ? 0 : delta));
  }
  template <class _T> __device__ _T shfl_down(_T value, unsigned delta) const {
    return shfl(value, thread_rank() + (thread_rank() + delta < size() ? delta : 0));
  }
  __device__ int any(int vote) const { return __any_sync(lanes_, vote); }
  __device__ int all(int vote) const { return __all_sync(lanes_, vote); }

 private:
  unsigned long long lanes_;
};

__device__ inline thread_block this_thread_block() { return {}; }
__device__ inline grid_group this_grid() { return {}; }
__device__ __forceinline__ coalesced_group coalesced_threads() { return coalesced_group(__activemask()); }

__device__ inline thread_group tiled_partition(const thread_group& parent, unsigned size) {
  return {thread_group::WAVE, size, parent.thread_rank() % size};
}
template <unsigned count, class _Parent>
__device__ thread_block_tile<count, _Parent> tiled_partition(const _Parent& parent) {
  return thread_block_tile<count, _Parent>(parent);
}

template <class _Group> __device__ __forceinline__ void sync(const _Group& group) { group.sync(); }
template <class _Group> __device__ unsigned thread_rank(const _Group& group) { return group.thread_rank(); }
template <class _Group> __device__ unsigned group_size(const _Group& group) { return group.size(); }

}  // namespace cooperative_groups
