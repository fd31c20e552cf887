// char1 to double4: their layout, make_* functions and element-wise operators.
#pragma once

#include "base.h"

// The name is ROCm's, so a kernel's mangled name is the same under either set of headers.
template <class T, unsigned count> struct HIP_vector_type;

#define __REGRESS_VECTOR_MEMBERS                                                       \
  using value_type = T;                                                                \
  HIP_vector_type() = default;                                                         \
  __REGRESS_MEMBER T& operator[](size_t index) { return ((T*)this)[index]; }           \
  __REGRESS_MEMBER const T& operator[](size_t index) const { return ((const T*)this)[index]; }

template <class T> struct HIP_vector_type<T, 1> {
  T x;
  __REGRESS_VECTOR_MEMBERS
  __REGRESS_MEMBER constexpr HIP_vector_type(T x) : x(x) {}
};

template <class T> struct alignas(2 * sizeof(T)) HIP_vector_type<T, 2> {
  T x, y;
  __REGRESS_VECTOR_MEMBERS
  __REGRESS_MEMBER constexpr explicit HIP_vector_type(T all) : x(all), y(all) {}
  template <class Tx, class Ty>
  __REGRESS_MEMBER constexpr HIP_vector_type(Tx x, Ty y) : x(x), y(y) {}
};

template <class T> struct HIP_vector_type<T, 3> {
  T x, y, z;
  __REGRESS_VECTOR_MEMBERS
  __REGRESS_MEMBER constexpr explicit HIP_vector_type(T all) : x(all), y(all), z(all) {}
  template <class Tx, class Ty, class Tz>
  __REGRESS_MEMBER constexpr HIP_vector_type(Tx x, Ty y, Tz z) : x(x), y(y), z(z) {}
};

template <class T> struct alignas(4 * sizeof(T)) HIP_vector_type<T, 4> {
  T x, y, z, w;
  __REGRESS_VECTOR_MEMBERS
  __REGRESS_MEMBER constexpr explicit HIP_vector_type(T all) : x(all), y(all), z(all), w(all) {}
  template <class Tx, class Ty, class Tz, class Tw>
  __REGRESS_MEMBER constexpr HIP_vector_type(Tx x, Ty y, Tz z, Tw w) : x(x), y(y), z(z), w(w) {}
};

#undef __REGRESS_VECTOR_MEMBERS

#define __REGRESS_VECTOR HIP_vector_type<T, count>
#define __REGRESS_FOR_VECTORS template <class T, unsigned count> __REGRESS_HOST_DEVICE

#define __REGRESS_VECTOR_OPERATOR(op)                                                                       \
  __REGRESS_FOR_VECTORS __REGRESS_VECTOR& operator op##=(__REGRESS_VECTOR& a, __REGRESS_VECTOR b) {         \
    for (unsigned i = 0; i < count; ++i) a[i] op## = b[i];                                                  \
    return a;                                                                                               \
  }                                                                                                         \
  __REGRESS_FOR_VECTORS __REGRESS_VECTOR& operator op##=(__REGRESS_VECTOR& a, __regress::identity_t<T> b) { \
    return a op## = __REGRESS_VECTOR(b);                                                                    \
  }                                                                                                         \
  __REGRESS_FOR_VECTORS __REGRESS_VECTOR operator op(__REGRESS_VECTOR a, __REGRESS_VECTOR b) {              \
    return a op## = b;                                                                                      \
  }                                                                                                         \
  __REGRESS_FOR_VECTORS __REGRESS_VECTOR operator op(__REGRESS_VECTOR a, __regress::identity_t<T> b) {      \
    return a op## = b;                                                                                      \
  }                                                                                                         \
  __REGRESS_FOR_VECTORS __REGRESS_VECTOR operator op(__regress::identity_t<T> a, __REGRESS_VECTOR b) {      \
    return __REGRESS_VECTOR(a) op b;                                                                        \
  }

__REGRESS_VECTOR_OPERATOR(+)
__REGRESS_VECTOR_OPERATOR(-)
__REGRESS_VECTOR_OPERATOR(*)
__REGRESS_VECTOR_OPERATOR(/)
__REGRESS_VECTOR_OPERATOR(%)
__REGRESS_VECTOR_OPERATOR(&)
__REGRESS_VECTOR_OPERATOR(|)
__REGRESS_VECTOR_OPERATOR(^)
__REGRESS_VECTOR_OPERATOR(<<)
__REGRESS_VECTOR_OPERATOR(>>)

__REGRESS_FOR_VECTORS __REGRESS_VECTOR operator-(__REGRESS_VECTOR a) {
  for (unsigned i = 0; i < count; ++i) a[i] = -a[i];
  return a;
}
__REGRESS_FOR_VECTORS __REGRESS_VECTOR operator~(__REGRESS_VECTOR a) { return a ^ T(-1); }
__REGRESS_FOR_VECTORS bool operator==(__REGRESS_VECTOR a, __REGRESS_VECTOR b) {
  for (unsigned i = 0; i < count; ++i)
    if (a[i] != b[i]) return false;
  return true;
}
__REGRESS_FOR_VECTORS bool operator!=(__REGRESS_VECTOR a, __REGRESS_VECTOR b) { return !(a == b); }

#undef __REGRESS_VECTOR_OPERATOR
#undef __REGRESS_FOR_VECTORS
#undef __REGRESS_VECTOR

// The make_* functions are templates only so that unused ones cost no compile time.
#define __REGRESS_VECTOR_TYPE(name, T, count)                                            \
  using name##count = HIP_vector_type<T, count>;                                         \
  template <class... Elements, __regress::enable_if_t<sizeof...(Elements) == count> = 0> \
  __REGRESS_HOST_DEVICE constexpr name##count make_##name##count(Elements... elements) { \
    return {static_cast<T>(elements)...};                                                \
  }
#define __REGRESS_VECTOR_TYPES(name, T) \
  __REGRESS_VECTOR_TYPE(name, T, 1)     \
  __REGRESS_VECTOR_TYPE(name, T, 2)     \
  __REGRESS_VECTOR_TYPE(name, T, 3)     \
  __REGRESS_VECTOR_TYPE(name, T, 4)

__REGRESS_VECTOR_TYPES(char, char)
__REGRESS_VECTOR_TYPES(uchar, unsigned char)
__REGRESS_VECTOR_TYPES(short, short)
__REGRESS_VECTOR_TYPES(ushort, unsigned short)
__REGRESS_VECTOR_TYPES(int, int)
__REGRESS_VECTOR_TYPES(uint, unsigned)
__REGRESS_VECTOR_TYPES(long, long)
__REGRESS_VECTOR_TYPES(ulong, unsigned long)
__REGRESS_VECTOR_TYPES(longlong, long long)
__REGRESS_VECTOR_TYPES(ulonglong, unsigned long long)
__REGRESS_VECTOR_TYPES(float, float)
__REGRESS_VECTOR_TYPES(double, double)

#undef __REGRESS_VECTOR_TYPES
#undef __REGRESS_VECTOR_TYPE
