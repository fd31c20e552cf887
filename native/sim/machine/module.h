// A code object as the runtime loads it: its constants and variables in memory, and its kernels.
#pragma once

#include "decode/code.h"
#include "machine/memory.h"
#include "machine/zeroed_array.h"
#include "regress_sim.h"

#include <deque>
#include <map>

namespace sim {

using Triple = std::array<u32, 3>;

struct KernelArgument {
    u32 offset, size;
    std::string kind;
};

struct Kernel {
    std::string name;
    u64 entry = 0;
    u32 lds_bytes = 0, scratch_bytes = 0, kernarg_bytes = 0;
    u32 rsrc1 = 0, rsrc2 = 0, properties = 0, preload = 0; // Fields of its descriptor.
    u32 wave_size = 0, max_block = 0;
    Triple required_block{}, cluster{}; // Zeros unless it fixes them.
    std::vector<KernelArgument> arguments;
    std::unique_ptr<Code> code;

    // What the C interface shows of it.
    std::vector<sim_argument> explicit_arguments;
    sim_kernel summary{};

    [[nodiscard]] u32 vgprs() const { return ((rsrc1 & 63) + 1) * 16; }
};

class Module {
public:
    struct Symbol {
        u64 address, size;
    };

    Module(AddressSpace& memory, std::string_view record, u64 address);
    Module(const Module&) = delete;
    Module& operator=(const Module&) = delete;
    ~Module();

    void reset();
    Kernel& kernel(std::string_view name);
    [[nodiscard]] Symbol symbol(std::string_view name) const;
    void require_linked() const;
    [[nodiscard]] u64 base() const { return base_; } // What is added to the addresses of the listing.

private:
    struct Segment {
        u64 address, size;
        std::string_view data;
        bool writable;
    };
    struct Relocation {
        u64 address, value;
    };

    void read(std::string_view record);
    void allocate(u64 address);
    void load(const Segment& segment);
    void unmap();

    AddressSpace& memory_;
    std::string record_;
    std::vector<Segment> segments_;
    std::vector<Relocation> relocations_;
    std::string_view unlinked_; // Why its relocations cannot be applied.
    std::map<std::string_view, Symbol> symbols_;
    std::map<std::string_view, Kernel> kernels_;
    ZeroedArray<u8> storage_;
    u8* image_ = nullptr;
    u64 base_ = 0;
    std::deque<Region> regions_;
};

} // namespace sim
