// Integer and bit arithmetic that the scalar and the vector unit share.
#pragma once

#include "basics.h"

#include <bit>
#include <limits>
#include <type_traits>

namespace sim::SIM_WIDTH {

__extension__ using i128 = __int128;

// A result with one more bit, such as a carry. The bit goes to SCC, or to the lane's place in a mask.
template <class T>
struct Flagged {
    T value;
    bool flag;
};

template <class T>
inline constexpr u32 BITS = 8 * sizeof(T);

template <class T>
constexpr T smaller(T a, T b) {
    return a < b ? a : b;
}

template <class T>
constexpr T larger(T a, T b) {
    return a < b ? b : a;
}

// The nearest value that `T` can hold.
template <class T, class Wide>
constexpr Wide saturated(Wide value) {
    return smaller<Wide>(larger<Wide>(value, std::numeric_limits<T>::min()), std::numeric_limits<T>::max());
}

template <class T>
constexpr T saturating_add(i64 a, i64 b) {
    return static_cast<T>(saturated<T>(a + b));
}

// The low `width` bits as a signed number. `width` is at least 1.
template <class T>
constexpr std::make_signed_t<T> sign_extended(T value, u32 width) {
    const u32 unused = BITS<T> - width;
    return static_cast<std::make_signed_t<T>>(value << unused) >> unused;
}

// `width` bits from `offset` on, extended as `T` is. `offset` is below the size of `T`, and `width` at most that.
template <class T>
constexpr T bit_field(T value, u32 offset, u32 width) {
    const u32 unused = (BITS<T> - width) % BITS<T>;
    const T field = static_cast<T>(static_cast<std::make_unsigned_t<T>>(value >> offset) << unused) >> unused;
    return width == 0 ? 0 : field;
}

// `width` ones from `offset` on.
template <class T>
constexpr T bit_mask(u32 width, u32 offset) {
    return ((T{1} << (width % BITS<T>)) - 1) << (offset % BITS<T>);
}

// These three give -1 where they find no such bit.
template <class T>
constexpr i32 leading_zeros(T value) {
    return value == 0 ? -1 : std::countl_zero(value);
}

template <class T>
constexpr i32 trailing_zeros(T value) {
    return value == 0 ? -1 : std::countr_zero(value);
}

template <class T>
constexpr i32 leading_signs(T value) {
    return leading_zeros(static_cast<std::make_unsigned_t<T>>(value < 0 ? ~value : value));
}

constexpr u32 reversed(u32 value) {
    value = ((value >> 1) & 0x5555'5555) | ((value & 0x5555'5555) << 1);
    value = ((value >> 2) & 0x3333'3333) | ((value & 0x3333'3333) << 2);
    value = ((value >> 4) & 0x0F0F'0F0F) | ((value & 0x0F0F'0F0F) << 4);
    return __builtin_bswap32(value);
}

constexpr u64 reversed(u64 value) {
    return (u64{reversed(static_cast<u32>(value))} << 32) | reversed(static_cast<u32>(value >> 32));
}

// The low `width` bits of each, side by side.
constexpr u32 pair_of(u32 low, u32 high, u32 width = 16) {
    const u32 ones = (1U << width) - 1;
    return (low & ones) | ((high & ones) << width);
}

} // namespace sim::SIM_WIDTH
