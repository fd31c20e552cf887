// Atomics are relaxed, as in HIP. Their scope is the device, unless they end in _block or _system.
#pragma once

#include "base.h"

#define __REGRESS_ATOMIC(name, builtin, scope)                                             \
  template <class T> __REGRESS_DEVICE T name(T* address, __regress::identity_t<T> value) { \
    return builtin(address, value, __ATOMIC_RELAXED, scope);                               \
  }

#define __REGRESS_ATOMICS(suffix, scope, scope_name)                                                     \
  __REGRESS_ATOMIC(atomicAdd##suffix, __scoped_atomic_fetch_add, scope)                                  \
  __REGRESS_ATOMIC(atomicSub##suffix, __scoped_atomic_fetch_sub, scope)                                  \
  __REGRESS_ATOMIC(atomicMin##suffix, __scoped_atomic_fetch_min, scope)                                  \
  __REGRESS_ATOMIC(atomicMax##suffix, __scoped_atomic_fetch_max, scope)                                  \
  __REGRESS_ATOMIC(atomicAnd##suffix, __scoped_atomic_fetch_and, scope)                                  \
  __REGRESS_ATOMIC(atomicOr##suffix, __scoped_atomic_fetch_or, scope)                                    \
  __REGRESS_ATOMIC(atomicXor##suffix, __scoped_atomic_fetch_xor, scope)                                  \
  template <class T> __REGRESS_DEVICE T atomicExch##suffix(T* address, __regress::identity_t<T> value) { \
    T before;                                                                                            \
    __scoped_atomic_exchange(address, &value, &before, __ATOMIC_RELAXED, scope);                         \
    return before;                                                                                       \
  }                                                                                                      \
  template <class T>                                                                                     \
  __REGRESS_DEVICE T atomicCAS##suffix(T* address, __regress::identity_t<T> expected,                    \
                                       __regress::identity_t<T> value) {                                 \
    __scoped_atomic_compare_exchange(address, &expected, &value, false, __ATOMIC_RELAXED,                \
                                     __ATOMIC_RELAXED, scope);                                           \
    return expected;                                                                                     \
  }                                                                                                      \
  __REGRESS_DEVICE unsigned atomicInc##suffix(unsigned* address, unsigned limit) {                       \
    return __builtin_amdgcn_atomic_inc32(address, limit, __ATOMIC_RELAXED, scope_name);                  \
  }                                                                                                      \
  __REGRESS_DEVICE unsigned atomicDec##suffix(unsigned* address, unsigned limit) {                       \
    return __builtin_amdgcn_atomic_dec32(address, limit, __ATOMIC_RELAXED, scope_name);                  \
  }

__REGRESS_ATOMICS(, __MEMORY_SCOPE_DEVICE, "agent")
__REGRESS_ATOMICS(_block, __MEMORY_SCOPE_WRKGRP, "workgroup")
__REGRESS_ATOMICS(_system, __MEMORY_SCOPE_SYSTEM, "")
__REGRESS_ATOMIC(unsafeAtomicAdd, __scoped_atomic_fetch_add, __MEMORY_SCOPE_DEVICE)

#undef __REGRESS_ATOMICS
#undef __REGRESS_ATOMIC

__REGRESS_DEVICE void __threadfence_block() { __builtin_amdgcn_fence(__ATOMIC_SEQ_CST, "workgroup"); }
__REGRESS_DEVICE void __threadfence() { __builtin_amdgcn_fence(__ATOMIC_SEQ_CST, "agent"); }
__REGRESS_DEVICE void __threadfence_system() { __builtin_amdgcn_fence(__ATOMIC_SEQ_CST, ""); }
