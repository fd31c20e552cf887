// printf and assert. They speak the runtime's hostcall protocol, whose host side is native/hip/hostcall.cpp.
// All of it is templates, so that a program that prints nothing pays almost nothing to compile it.
#pragma once

#include "base.h"
#include "waves.h"

namespace __regress {

// A message is a stream number, a format and its arguments in 64-bit words, sent seven words at a time.
template <class T = uint64_t> class Message {
 public:
  __device__ explicit Message(T stream) { add_word(stream); }

  template <class Value> __device__ void add(Value value, const char*& format) {
    const char conversion = next_conversion(format);
    if constexpr (__is_floating_point(Value)) add_word(__builtin_bit_cast(T, double(value)));
    else if constexpr (__is_convertible(Value, const char*)) conversion == 's' ? add_text(value) : add_word(T(value));
    else add_word(T(value));
  }

  __device__ __attribute__((noinline)) void add_text(const char* text) {
    if (!text) text = "(null)";
    for (bool ended = false; !ended;) {
      T word = 0;
      for (int byte = 0; byte < 8 && !(ended = !*text); ++byte) word |= T(uint8_t(*text++)) << 8 * byte;
      add_word(word);
    }
  }

  __device__ int finish() { return send(descriptor | LAST); }

 private:
  static constexpr T FIRST = 1, LAST = 2, PRINTF_SERVICE = 2;
  struct Packet { T next, lanes; uint32_t service, is_waiting; };
  struct Signal { T kind, value; T* mailbox; uint32_t event; };
  struct Buffer { Packet* packets; T (*payloads)[64][8]; Signal* doorbell; T free, ready, index_mask; };

  T descriptor = FIRST, words[7] = {};
  unsigned count = 0;
  bool in_conversion = false;

  // The letter of the conversion that takes the next argument, or '*' for its width or precision.
  __device__ __attribute__((noinline)) char next_conversion(const char*& format) {
    while (const char each = *format) {
      ++format;
      if (each == '%') in_conversion = !in_conversion;
      if (!in_conversion) continue;
      if (each == '*') return each;
      const char letter = each | 0x20;
      const bool is_length = letter == 'h' || letter == 'l' || letter == 'j' || letter == 'z' || letter == 't';
      if (letter < 'a' || letter > 'z' || is_length) continue;
      in_conversion = false;
      return each;
    }
    return 0;
  }

  __device__ __attribute__((noinline)) void add_word(T word) {
    if (count == 7) descriptor = send(descriptor) & ~T(0xff);
    words[count++] = word;
  }

  static __device__ T load(T* place) { return __scoped_atomic_load_n(place, __ATOMIC_ACQUIRE, __MEMORY_SCOPE_SYSTEM); }

  static __device__ bool replace(T* top, T& expected, T value) {
    return __scoped_atomic_compare_exchange_n(top, &expected, value, false, __ATOMIC_ACQ_REL, __ATOMIC_ACQUIRE,
                                              __MEMORY_SCOPE_SYSTEM);
  }

  static __device__ T pop(Buffer& buffer, T* top) {
    T first = load(top);
    while (!replace(top, first, load(&buffer.packets[first & buffer.index_mask].next))) __builtin_amdgcn_s_sleep(1);
    return first;
  }

  static __device__ void push(Buffer& buffer, T* top, T ticket) {
    T first = load(top);
    do buffer.packets[ticket & buffer.index_mask].next = first;
    while (!replace(top, first, ticket));
  }

  static __device__ void ring(Signal& doorbell) {
    __scoped_atomic_fetch_add(&doorbell.value, 1, __ATOMIC_RELEASE, __MEMORY_SCOPE_SYSTEM);
    if (!doorbell.mailbox) return;
    __scoped_atomic_store_n(doorbell.mailbox, doorbell.event, __ATOMIC_RELEASE, __MEMORY_SCOPE_SYSTEM);
    __builtin_amdgcn_s_sendmsg(1, __builtin_amdgcn_readfirstlane(doorbell.event & 0xffffff));
  }

  // One lane takes a packet for the whole wave, and each lane fills its own row. Returns the host's reply.
  __device__ __attribute__((noinline)) T send(T header) {
    using Arguments = Buffer* const __attribute__((address_space(4)))*;
    Buffer& buffer = *((Arguments)__builtin_amdgcn_implicitarg_ptr())[10];
    const unsigned lane = __lane_id();
    const T lanes = __activemask();
    const bool leads = lane == __builtin_ctzll(lanes);
    T ticket = leads ? pop(buffer, &buffer.free) : 0;
    ticket = uint32_t(__builtin_amdgcn_readfirstlane(ticket)) | T(__builtin_amdgcn_readfirstlane(ticket >> 32)) << 32;
    Packet& packet = buffer.packets[ticket & buffer.index_mask];
    T* row = buffer.payloads[ticket & buffer.index_mask][lane];
    row[0] = header | count << 5;
    for (unsigned word = 0; word < 7; ++word) row[word + 1] = words[word];
    count = 0;
    __syncwarp();
    if (leads) {
      packet.lanes = lanes, packet.service = PRINTF_SERVICE, packet.is_waiting = 1;
      push(buffer, &buffer.ready, ticket);
      ring(*buffer.doorbell);
    }
    __syncwarp();
    while (__any(__scoped_atomic_load_n(&packet.is_waiting, __ATOMIC_ACQUIRE, __MEMORY_SCOPE_SYSTEM) & 1))
      __builtin_amdgcn_s_sleep(1);
    const T reply = row[0];
    __syncwarp();
    // The bits above the index count the packet's uses, so that a stale `pop` fails.
    if (leads) push(buffer, &buffer.free, ticket + buffer.index_mask + 1);
    __syncwarp();
    return reply;
  }
};

template <class T, class... Values> __device__ int print(T stream, const char* format, Values... values) {
  Message<T> message(stream);
  message.add_text(format);
  (message.add(values, format), ...);
  return message.finish();
}

}  // namespace __regress

template <class T = uint64_t, class... Values> __device__ int printf(const char* format, Values... values) {
  return __regress::print(T(0), format, values...);
}
namespace std { using ::printf; }

// The assert macro of the host's <assert.h> calls this.
template <class T = uint64_t>
[[noreturn]] __REGRESS_DEVICE void __assert_fail(const char* condition, const char* file, unsigned line,
                                                 const char* function) {
  __regress::print(T(1), "%s:%u: %s: Device-side assertion `%s' failed.\n", file, line, function, condition);
  __builtin_trap();
}
