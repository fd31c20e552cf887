// threadIdx, blockIdx, blockDim and gridDim.
#pragma once

#include "base.h"
#include "vectors.h"

namespace __regress {

// The hidden kernel arguments start with the three block counts.
__REGRESS_DEVICE uint32_t block_count(int axis) {
  using Counts = const __attribute__((address_space(4))) uint32_t*;
  return ((Counts)__builtin_amdgcn_implicitarg_ptr())[axis];
}

}  // namespace __regress

#define __REGRESS_AXIS(axis, value)                             \
  __declspec(property(get = get_##axis)) uint32_t axis;         \
  __REGRESS_DEVICE uint32_t get_##axis() { return value; }

#define __REGRESS_INDEX(name, along_x, along_y, along_z)                          \
  struct __regress_##name {                                                       \
    __REGRESS_AXIS(x, along_x)                                                    \
    __REGRESS_AXIS(y, along_y)                                                    \
    __REGRESS_AXIS(z, along_z)                                                    \
    __device__ operator dim3() const { return {get_x(), get_y(), get_z()}; }      \
    __device__ operator uint3() const { return {get_x(), get_y(), get_z()}; }     \
  };                                                                              \
  static constexpr __device__ __regress_##name name{};

__REGRESS_INDEX(threadIdx, __builtin_amdgcn_workitem_id_x(), __builtin_amdgcn_workitem_id_y(),
                __builtin_amdgcn_workitem_id_z())
__REGRESS_INDEX(blockIdx, __builtin_amdgcn_workgroup_id_x(), __builtin_amdgcn_workgroup_id_y(),
                __builtin_amdgcn_workgroup_id_z())
__REGRESS_INDEX(blockDim, __builtin_amdgcn_workgroup_size_x(), __builtin_amdgcn_workgroup_size_y(),
                __builtin_amdgcn_workgroup_size_z())
__REGRESS_INDEX(gridDim, __regress::block_count(0), __regress::block_count(1),
                __regress::block_count(2))

#undef __REGRESS_AXIS
#undef __REGRESS_INDEX

#define hipThreadIdx_x (threadIdx.x)
#define hipThreadIdx_y (threadIdx.y)
#define hipThreadIdx_z (threadIdx.z)
#define hipBlockIdx_x (blockIdx.x)
#define hipBlockIdx_y (blockIdx.y)
#define hipBlockIdx_z (blockIdx.z)
#define hipBlockDim_x (blockDim.x)
#define hipBlockDim_y (blockDim.y)
#define hipBlockDim_z (blockDim.z)
#define hipGridDim_x (gridDim.x)
#define hipGridDim_y (gridDim.y)
#define hipGridDim_z (gridDim.z)
