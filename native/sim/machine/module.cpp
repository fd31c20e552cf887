#include "machine/module.h"

#include "decode/record_reader.h"

#include <cstring>

namespace sim {
namespace {

constexpr u64 LARGEST_IMAGE = u64{1} << 32;
constexpr u32 LARGEST_KERNARG = 1 << 20;
constexpr u64 IMAGE_ALIGNMENT = 4096;
constexpr u64 SEGMENT_PADDING = 64; // Compilers widen a scalar load of constants up to its alignment.

u64 rounded_up(u64 value, u64 unit) { return (value + unit - 1) / unit * unit; }

Triple read_triple(RecordReader& reader) {
    reader.fields(3);
    return {reader.word(), reader.word(), reader.word()};
}

void read_kernel(RecordReader& reader, Kernel& kernel) {
    kernel.entry = reader.natural(~u64{0});
    for (u32* field : {&kernel.lds_bytes, &kernel.scratch_bytes, &kernel.kernarg_bytes, &kernel.rsrc1, &kernel.rsrc2,
                       &kernel.properties, &kernel.preload, &kernel.wave_size, &kernel.max_block}) {
        *field = reader.word();
    }
    if (kernel.kernarg_bytes > LARGEST_KERNARG) damaged_record();
    kernel.required_block = read_triple(reader);
    kernel.cluster = read_triple(reader);
    for (u32 left = reader.list(); left; left--) {
        reader.fields(3);
        const auto offset = static_cast<u32>(reader.natural(LARGEST_KERNARG));
        const auto size = static_cast<u32>(reader.natural(LARGEST_KERNARG));
        kernel.arguments.push_back({offset, size, std::string(reader.bytes())});
    }
}

void summarise(Kernel& kernel) {
    for (const KernelArgument& argument : kernel.arguments) {
        if (argument.kind.starts_with("hidden_")) continue;
        kernel.explicit_arguments.push_back({argument.offset, argument.size, argument.kind.c_str()});
    }
    kernel.summary = {
        .name = kernel.name.c_str(),
        .arguments = kernel.explicit_arguments.data(),
        .argument_count = static_cast<u32>(kernel.explicit_arguments.size()),
        .lds_bytes = kernel.lds_bytes,
        .scratch_bytes = kernel.scratch_bytes,
        .vgprs = kernel.vgprs(),
        .max_block = kernel.max_block,
        .cluster = {kernel.cluster[0], kernel.cluster[1], kernel.cluster[2]},
        .has_code = 0,
    };
}

} // namespace

Module::Module(AddressSpace& memory, std::string_view record, u64 address) : memory_(memory), record_(record) {
    read(record_);
    try {
        allocate(address);
    } catch (...) {
        unmap();
        throw;
    }
}

Module::~Module() { unmap(); }

void Module::unmap() {
    for (const Region& region : regions_) memory_.unmap(region);
}

void Module::read(std::string_view record) {
    RecordReader reader(record);
    reader.header(5);
    for (u32 left = reader.list(); left; left--) {
        reader.fields(4);
        const Segment segment{reader.natural(LARGEST_IMAGE), reader.natural(LARGEST_IMAGE), reader.bytes(),
                              reader.flag()};
        const bool follows = segments_.empty() || segment.address >= segments_.back().address + segments_.back().size;
        if (segment.data.size() > segment.size || !follows) damaged_record();
        if (segment.size) segments_.push_back(segment);
    }
    for (u32 left = reader.list(); left; left--) {
        reader.fields(2);
        relocations_.push_back({reader.natural(LARGEST_IMAGE), static_cast<u64>(reader.integer())});
    }
    unlinked_ = reader.bytes();
    for (u32 left = reader.list(); left; left--) {
        reader.fields(3);
        const std::string_view name = reader.bytes();
        symbols_[name] = {reader.natural(~u64{0}), reader.natural(~u64{0})};
    }
    for (u32 left = reader.list(); left; left--) {
        reader.fields(14);
        const std::string_view name = reader.bytes();
        Kernel& kernel = kernels_[name] = Kernel{};
        kernel.name = name;
        read_kernel(reader, kernel);
        summarise(kernel);
    }
}

void Module::allocate(u64 address) {
    const u64 end = segments_.empty() ? 0 : segments_.back().address + segments_.back().size;
    storage_ = ZeroedArray<u8>(end + SEGMENT_PADDING + IMAGE_ALIGNMENT);
    const auto start = reinterpret_cast<u64>(storage_.get());
    image_ = storage_.get() + (rounded_up(start, IMAGE_ALIGNMENT) - start);
    base_ = address ? address : reinterpret_cast<u64>(image_);
    for (std::size_t n = 0; n < segments_.size(); n++) {
        const Segment& segment = segments_[n];
        u64 padded_end = rounded_up(segment.address + segment.size, SEGMENT_PADDING);
        if (n + 1 < segments_.size()) padded_end = std::min(padded_end, segments_[n + 1].address);
        memory_.map(regions_.emplace_back(Region{
            .name = segment.writable ? "the code object's variables" : "the code object's constants",
            .address = base_ + segment.address,
            .bytes = image_ + segment.address,
            .size = padded_end - segment.address,
            .kind = segment.writable ? Region::Kind::global : Region::Kind::constant,
        }));
        load(segment);
    }
}

void Module::load(const Segment& segment) {
    std::ranges::copy(segment.data, image_ + segment.address);
    for (const Relocation& relocation : relocations_) {
        const u64 value = base_ + relocation.value, offset = relocation.address - segment.address;
        if (offset < segment.size && offset + sizeof value <= segment.size) {
            std::memcpy(image_ + relocation.address, &value, sizeof value);
        }
    }
}

void Module::reset() {
    for (std::size_t n = 0; n < segments_.size(); n++) {
        if (!segments_[n].writable) continue;
        std::memset(regions_[n].bytes, 0, regions_[n].size);
        load(segments_[n]);
    }
    for (auto& [name, kernel] : kernels_) {
        if (kernel.code) kernel.code->forget_coverage();
    }
}

Kernel& Module::kernel(std::string_view name) {
    const auto found = kernels_.find(name);
    if (found == kernels_.end()) fail(Fault::Kind::bad_request, "the code object has no kernel " + std::string(name));
    return found->second;
}

Module::Symbol Module::symbol(std::string_view name) const {
    const auto found = symbols_.find(name);
    const auto holds_it = [&](const Region& region) {
        return region.holds(base_ + found->second.address - region.address, found->second.size);
    };
    if (found == symbols_.end() || std::ranges::none_of(regions_, holds_it)) {
        fail(Fault::Kind::bad_request, "the code object has no symbol " + std::string(name));
    }
    return {base_ + found->second.address, found->second.size};
}

void Module::require_linked() const {
    if (!unlinked_.empty()) fail(Fault::Kind::unsupported, std::string(unlinked_));
}

} // namespace sim
