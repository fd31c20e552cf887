// What generated kernels are written in. It compiles for gfx1250 and for the host, with no undefined behaviour.
#ifdef __HIP__
#define INLINE static __device__ inline
#define CALLED static __device__ __attribute__((noinline))
#define CONSTANT static __device__ const
#define KERNEL(name) \
  extern "C" __global__ void name(const u64* __restrict in, u64* __restrict out) { name##_lane(in, out, threadIdx.x); }
#define PACKED(T, op, x, y, a, b, c, d) \
  { typedef T V __attribute__((ext_vector_type(2))); V r = V{a, high<T>(b)} op V{c, high<T>(d)}; x = r[0]; y = r[1]; }
typedef __bf16 bf16;
#else
#define INLINE static inline
#define CALLED static
#define CONSTANT static const
#define KERNEL(name) \
  extern "C" void name(const u64* in, u64* out) { for (int t = 0; t < LANES; ++t) name##_lane(in, out, t); }
#define PACKED(T, op, x, y, a, b, c, d) { T v[] = {a, b, c, d}; x = T(v[0] op v[2]); y = T(v[1] op v[3]); }
struct bf16 {
  unsigned short bits;
  bf16() = default;
  explicit bf16(float value) {
    unsigned word = __builtin_bit_cast(unsigned, value);
    bits = value != value ? 0x7fc0 : (word + 0x7fff + (word >> 16 & 1)) >> 16;
  }
  operator float() const { return __builtin_bit_cast(float, unsigned(bits) << 16); }
};
#endif

typedef unsigned char u8;
typedef signed char i8;
typedef unsigned short u16;
typedef short i16;
typedef unsigned u32;
typedef int i32;
typedef unsigned long long u64;
typedef long long i64;
typedef _Float16 f16;
typedef float f32;
typedef double f64;

// The sign and payload of a NaN are not compared.
template <class T> INLINE T tidy(T x) { return x != x ? T(__builtin_nanf("")) : x; }
template <class T> INLINE u64 bits(T x) { return x; }
INLINE u64 bits(f16 x) { return x != x ? 1 : __builtin_bit_cast(u16, x); }
INLINE u64 bits(bf16 x) { return x != x ? 1 : __builtin_bit_cast(u16, x); }
INLINE u64 bits(f32 x) { return x != x ? 1 : __builtin_bit_cast(u32, x); }
INLINE u64 bits(f64 x) { return x != x ? 1 : __builtin_bit_cast(u64, x); }

template <class T> INLINE T load(const u64* from) {
  T value;
  __builtin_memcpy(&value, from, sizeof value);
  return value;
}
// A function, because GCC folds 0 - fabs(x) to -fabs(x), which has the wrong sign for a zero.
template <class T> INLINE T difference(T a, T b) { return T(a - b); }
template <class T> INLINE T least(T a, T b) { return a < b ? a : b; }
template <class T> INLINE T most(T a, T b) { return a > b ? a : b; }
template <class T> INLINE T quotient(T a, T b) { return b == 0 || b == T(-1) ? a : T(a / b); }
template <class T> INLINE T remainder_of(T a, T b) { return b == 0 || b == T(-1) ? a : T(a % b); }
template <class T> INLINE T rotated(T a, unsigned n) {
  constexpr unsigned last = 8 * sizeof(T) - 1;
  return T(a << (n & last)) | T(a >> (-n & last));
}
template <class T> INLINE T saturated_sum(T a, T b, T low, T high) {
  T sum;
  return __builtin_add_overflow(a, b, &sum) ? (b < 0 ? low : high) : sum;
}
// At -O0 clang 23 makes the builtin of a narrow type a 32 x 32-bit multiply, of registers whose high halves may be
// in use, and looks for the overflow in bits 47:32.
template <class T> INLINE bool product_overflows(T a, T b) {
  if constexpr (sizeof(T) < 4) return i64(a) * b != T(i64(a) * b);
  else return __builtin_mul_overflow(a, b, &a);
}
template <class T> INLINE int leading_zeros(T a) {
  return a == 0 ? -1 : sizeof(T) == 8 ? __builtin_clzll(a) : __builtin_clz(a);
}
template <class T> INLINE int trailing_zeros(T a) {
  return a == 0 ? -1 : sizeof(T) == 8 ? __builtin_ctzll(a) : __builtin_ctz(a);
}
template <class T, class F> INLINE T truncated(F x, F low, F high) { return x > low && x < high ? T(x) : T(7); }

INLINE f32 fused(f32 a, f32 b, f32 c) { return __builtin_fmaf(a, b, c); }
INLINE f64 fused(f64 a, f64 b, f64 c) { return __builtin_fma(a, b, c); }
#ifdef __HIP__
// Keeps three compiler faults from showing. Clang 22 and 23 lose the sign of a zero product that is narrowed
// (llvm/llvm-project#214544). Clang 22 gives a uniform a | ~u64(bswap32(b)) the high half of a. Clang 23 can drop a
// uniform 16-bit value that is an operand of a copysign, or the high element of a pair.
template <class T> INLINE T hidden(T x) {
  asm("" : "+v"(x));
  return x;
}
template <class T> INLINE T high(T x) {
  if constexpr (sizeof(T) != 2) return x;
  else return __builtin_constant_p(x) ? x : __builtin_bit_cast(T, u16(hidden(u32(__builtin_bit_cast(u16, x)))));
}
INLINE f16 fused(f16 a, f16 b, f16 c) { return __builtin_fmaf16(a, b, c); }
INLINE u32 reversed(u32 a) { return __builtin_bitreverse32(a); }
#else
template <class T> INLINE T hidden(T x) { return x; }
INLINE f16 fused(f16 a, f16 b, f16 c) { return f16(__builtin_fma(a, b, c)); }
INLINE u32 reversed(u32 a) {
  u32 result = 0;
  for (int bit = 0; bit < 32; ++bit) result |= (a >> bit & 1) << (31 - bit);
  return result;
}
#endif

CALLED u32 recursive(u32 a, u32 depth) { return depth ? recursive(a * 3 + 1, depth - 1) / 3 + (a >> depth) : a; }
