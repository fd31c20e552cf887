// Copies and fills. Each is a box of rows, and a plain one has a single row.
#include "runtime.h"

#include <cstring>

using namespace hip;

namespace {

// One side of a copy.
struct Rows {
    Rows(const void* first, size_t row_pitch, size_t rows_in_slice = 0)
        : start(const_cast<char*>(static_cast<const char*>(first))), pitch(row_pitch),
          slice(row_pitch * rows_in_slice) {}
    Rows(const hipPitchedPtr& whole, hipPos corner) : Rows(whole.ptr, whole.pitch, whole.ysize) {
        if (start) start = row(corner.y, corner.z) + corner.x;
    }

    [[nodiscard]] char* row(size_t y, size_t z) const { return start + (z * slice) + (y * pitch); }

    char* start;
    size_t pitch, slice;
};

enum class Call : std::uint8_t { plain, asynchronous, waits };

bool is_empty(hipExtent extent) { return !extent.width || !extent.height || !extent.depth; }

// The allocation that holds all the rows, or null for the program's own pageable memory.
const Allocation* checked_side(const Runtime& runtime, const Rows& rows, hipExtent extent) {
    require(rows.start != nullptr);
    require(extent.width <= rows.pitch, hipErrorInvalidPitchValue);
    const Allocation* found = runtime.memory.holding(rows.start);
    require(found || !runtime.memory.is_in_heap(rows.start));
    using Wide = unsigned __int128;
    const Wide span = (Wide{extent.depth - 1} * rows.slice) + (Wide{extent.height - 1} * rows.pitch) + extent.width;
    require(!found || span <= found->bytes_from(rows.start));
    return found;
}

// hipFreeAsync on another stream may have freed the memory since the call.
bool is_still_allocated(Runtime& runtime, const Rows& rows, const Origin& origin) {
    if (runtime.fault != hipSuccess) return false;
    if (!runtime.memory.is_in_heap(rows.start) || runtime.memory.holding(rows.start)) return true;
    runtime.note_launch_failure({hipErrorIllegalAddress, EventKind::crash, "a copy or a fill reached freed memory"},
                                origin);
    return false;
}

template <class Function>
void for_each_row(hipExtent extent, Function function) {
    for (size_t z = 0; z < extent.depth; z++) {
        for (size_t y = 0; y < extent.height; y++) function(y, z);
    }
}

// As in HIP, pageable memory makes any copy wait, and hipMemcpy within the device does not wait.
void copy(Runtime& runtime, Rows to, Rows from, hipExtent extent, hipMemcpyKind kind, hipStream_t stream, Call call) {
    require(static_cast<unsigned>(kind) <= hipMemcpyDefault || kind == hipMemcpyDeviceToDeviceNoCU,
            hipErrorInvalidMemcpyDirection);
    Stream& queue = runtime.scheduler.stream(stream);
    if (is_empty(extent)) return;
    const Allocation *target = checked_side(runtime, to, extent), *source = checked_side(runtime, from, extent);
    require(target || source || kind == hipMemcpyHostToHost || kind == hipMemcpyDefault);
    const bool is_within_device = target && source && target->is_on_device() && source->is_on_device();
    const bool is_within_host = target && source && target->is_on_host() && source->is_on_host();
    const bool waits =
        !target || !source || is_within_host || call == Call::waits || (call == Call::plain && !is_within_device);
    const auto action = [&runtime, to, from, extent, origin = runtime.origin()] {
        if (!is_still_allocated(runtime, to, origin) || !is_still_allocated(runtime, from, origin)) return;
        for_each_row(extent, [&](size_t y, size_t z) { std::memmove(to.row(y, z), from.row(y, z), extent.width); });
    };
    const WorkPointer work = runtime.submit(queue, {.action = action});
    if (waits) runtime.wait_for(work);
}

hipError_t copy_rows(Rows to, Rows from, hipExtent extent, hipMemcpyKind kind, hipStream_t stream, Call call) {
    return api([&](Runtime& runtime) { copy(runtime, to, from, extent, kind, stream, call); });
}

hipError_t copy_bytes(void* to, const void* from, size_t bytes, hipMemcpyKind kind, hipStream_t stream, Call call) {
    return copy_rows({to, bytes}, {from, bytes}, {bytes, 1, 1}, kind, stream, call);
}

hipError_t copy_box(const hipMemcpy3DParms* given, hipStream_t stream, Call call) {
    return api([&](Runtime& runtime) {
        const hipMemcpy3DParms& box = checked(given);
        if (box.srcArray || box.dstArray) not_modelled("copies of arrays");
        copy(runtime, {box.dstPtr, box.dstPos}, {box.srcPtr, box.srcPos}, box.extent, box.kind, stream, call);
    });
}

// Exactly one of `to` and `from` is given, and `wrong_way` is the direction that the call cannot have.
hipError_t copy_symbol(const void* symbol, size_t offset, void* to, const void* from, size_t bytes, hipMemcpyKind kind,
                       hipMemcpyKind wrong_way, hipStream_t stream, Call call) {
    return api([&](Runtime& runtime) {
        require(kind != wrong_way && kind != hipMemcpyHostToHost, hipErrorInvalidMemcpyDirection);
        const Allocation& variable = runtime.modules.variable(symbol);
        require(offset <= variable.size && bytes <= variable.size - offset && (to || from));
        char* place = variable.start + offset;
        copy(runtime, {to ? to : place, bytes}, {from ? from : place, bytes}, {bytes, 1, 1}, kind, stream, call);
    });
}

// As in HIP, hipMemset does not wait if it starts at the start of device memory.
hipError_t fill(Rows to, hipExtent extent, u32 value, size_t value_bytes, hipStream_t stream, Call call) {
    return api([&](Runtime& runtime) {
        Stream& queue = runtime.scheduler.stream(stream);
        if (is_empty(extent)) return;
        const Allocation& target = checked(checked_side(runtime, to, extent));
        const bool waits = call == Call::plain && !(target.is_on_device() && target.start == to.start);
        const auto action = [&runtime, to, extent, value, value_bytes, origin = runtime.origin()] {
            if (!is_still_allocated(runtime, to, origin)) return;
            for_each_row(extent, [&](size_t y, size_t z) {
                char* row = to.row(y, z);
                std::memcpy(row, &value, value_bytes);
                for (size_t done = value_bytes; done < extent.width; done *= 2) {
                    std::memcpy(row + done, row, std::min(done, extent.width - done));
                }
            });
        };
        const WorkPointer work = runtime.submit(queue, {.action = action});
        if (waits) runtime.wait_for(work);
    });
}

hipError_t fill_values(void* to, u32 value, size_t value_bytes, size_t count, hipStream_t stream, Call call) {
    const size_t bytes = count > SIZE_MAX / value_bytes ? SIZE_MAX : count * value_bytes;
    return fill({to, bytes}, {bytes, 1, 1}, value, value_bytes, stream, call);
}

} // namespace

hipError_t hipMemcpy(void* to, const void* from, size_t bytes, hipMemcpyKind kind) {
    return copy_bytes(to, from, bytes, kind, nullptr, Call::plain);
}

hipError_t hipMemcpyAsync(void* to, const void* from, size_t bytes, hipMemcpyKind kind, hipStream_t stream) {
    return copy_bytes(to, from, bytes, kind, stream, Call::asynchronous);
}

hipError_t hipMemcpyWithStream(void* to, const void* from, size_t bytes, hipMemcpyKind kind, hipStream_t stream) {
    return copy_bytes(to, from, bytes, kind, stream, Call::waits);
}

hipError_t hipMemcpyHtoD(hipDeviceptr_t to, const void* from, size_t bytes) {
    return hipMemcpy(to, from, bytes, hipMemcpyHostToDevice);
}

hipError_t hipMemcpyDtoH(void* to, hipDeviceptr_t from, size_t bytes) {
    return hipMemcpy(to, from, bytes, hipMemcpyDeviceToHost);
}

hipError_t hipMemcpyDtoD(hipDeviceptr_t to, hipDeviceptr_t from, size_t bytes) {
    return hipMemcpy(to, from, bytes, hipMemcpyDeviceToDevice);
}

hipError_t hipMemcpyHtoDAsync(hipDeviceptr_t to, const void* from, size_t bytes, hipStream_t stream) {
    return hipMemcpyAsync(to, from, bytes, hipMemcpyHostToDevice, stream);
}

hipError_t hipMemcpyDtoHAsync(void* to, hipDeviceptr_t from, size_t bytes, hipStream_t stream) {
    return hipMemcpyAsync(to, from, bytes, hipMemcpyDeviceToHost, stream);
}

hipError_t hipMemcpyDtoDAsync(hipDeviceptr_t to, hipDeviceptr_t from, size_t bytes, hipStream_t stream) {
    return hipMemcpyAsync(to, from, bytes, hipMemcpyDeviceToDevice, stream);
}

hipError_t hipMemcpyPeerAsync(void* to, int to_device, const void* from, int from_device, size_t bytes,
                              hipStream_t stream) {
    return api([&](Runtime& runtime) {
        require_device(to_device | from_device);
        copy(runtime, {to, bytes}, {from, bytes}, {bytes, 1, 1}, hipMemcpyDeviceToDevice, stream, Call::asynchronous);
    });
}

hipError_t hipMemcpyPeer(void* to, int to_device, const void* from, int from_device, size_t bytes) {
    return hipMemcpyPeerAsync(to, to_device, from, from_device, bytes, nullptr);
}

hipError_t hipMemcpy2D(void* to, size_t to_pitch, const void* from, size_t from_pitch, size_t width, size_t height,
                       hipMemcpyKind kind) {
    return copy_rows({to, to_pitch}, {from, from_pitch}, {width, height, 1}, kind, nullptr, Call::plain);
}

hipError_t hipMemcpy2DAsync(void* to, size_t to_pitch, const void* from, size_t from_pitch, size_t width, size_t height,
                            hipMemcpyKind kind, hipStream_t stream) {
    return copy_rows({to, to_pitch}, {from, from_pitch}, {width, height, 1}, kind, stream, Call::asynchronous);
}

hipError_t hipMemcpy3D(const hipMemcpy3DParms* copy) { return copy_box(copy, nullptr, Call::plain); }

hipError_t hipMemcpy3DAsync(const hipMemcpy3DParms* copy, hipStream_t stream) {
    return copy_box(copy, stream, Call::asynchronous);
}

hipError_t hipMemcpyToSymbol(const void* symbol, const void* from, size_t bytes, size_t offset, hipMemcpyKind kind) {
    return copy_symbol(symbol, offset, nullptr, from, bytes, kind, hipMemcpyDeviceToHost, nullptr, Call::plain);
}

hipError_t hipMemcpyFromSymbol(void* to, const void* symbol, size_t bytes, size_t offset, hipMemcpyKind kind) {
    return copy_symbol(symbol, offset, to, nullptr, bytes, kind, hipMemcpyHostToDevice, nullptr, Call::plain);
}

hipError_t hipMemcpyToSymbolAsync(const void* symbol, const void* from, size_t bytes, size_t offset, hipMemcpyKind kind,
                                  hipStream_t stream) {
    return copy_symbol(symbol, offset, nullptr, from, bytes, kind, hipMemcpyDeviceToHost, stream, Call::asynchronous);
}

hipError_t hipMemcpyFromSymbolAsync(void* to, const void* symbol, size_t bytes, size_t offset, hipMemcpyKind kind,
                                    hipStream_t stream) {
    return copy_symbol(symbol, offset, to, nullptr, bytes, kind, hipMemcpyHostToDevice, stream, Call::asynchronous);
}

hipError_t hipMemset(void* to, int value, size_t bytes) {
    return fill_values(to, value, 1, bytes, nullptr, Call::plain);
}

hipError_t hipMemsetAsync(void* to, int value, size_t bytes, hipStream_t stream) {
    return fill_values(to, value, 1, bytes, stream, Call::asynchronous);
}

hipError_t hipMemsetD8(hipDeviceptr_t to, unsigned char value, size_t count) { return hipMemset(to, value, count); }

hipError_t hipMemsetD16(hipDeviceptr_t to, unsigned short value, size_t count) {
    return fill_values(to, value, sizeof value, count, nullptr, Call::plain);
}

hipError_t hipMemsetD32(hipDeviceptr_t to, int value, size_t count) {
    return fill_values(to, value, sizeof value, count, nullptr, Call::plain);
}

hipError_t hipMemsetD8Async(hipDeviceptr_t to, unsigned char value, size_t count, hipStream_t stream) {
    return hipMemsetAsync(to, value, count, stream);
}

hipError_t hipMemsetD16Async(hipDeviceptr_t to, unsigned short value, size_t count, hipStream_t stream) {
    return fill_values(to, value, sizeof value, count, stream, Call::asynchronous);
}

hipError_t hipMemsetD32Async(hipDeviceptr_t to, int value, size_t count, hipStream_t stream) {
    return fill_values(to, value, sizeof value, count, stream, Call::asynchronous);
}

hipError_t hipMemset2D(void* to, size_t pitch, int value, size_t width, size_t height) {
    return fill({to, pitch}, {width, height, 1}, value, 1, nullptr, Call::plain);
}

hipError_t hipMemset2DAsync(void* to, size_t pitch, int value, size_t width, size_t height, hipStream_t stream) {
    return fill({to, pitch}, {width, height, 1}, value, 1, stream, Call::asynchronous);
}

hipError_t hipMemset3D(hipPitchedPtr to, int value, hipExtent extent) {
    return fill({to, hipPos{}}, extent, value, 1, nullptr, Call::plain);
}

hipError_t hipMemset3DAsync(hipPitchedPtr to, int value, hipExtent extent, hipStream_t stream) {
    return fill({to, hipPos{}}, extent, value, 1, stream, Call::asynchronous);
}

// -fgpu-default-stream=per-thread turns calls into these. api/per_thread.cpp has those that take a stream.
HIP_ENTRY hipError_t hipMemcpy_spt(void* to, const void* from, size_t bytes, hipMemcpyKind kind) {
    return copy_bytes(to, from, bytes, kind, hipStreamPerThread, Call::plain);
}

HIP_ENTRY hipError_t hipMemset_spt(void* to, int value, size_t bytes) {
    return fill_values(to, value, 1, bytes, hipStreamPerThread, Call::plain);
}
