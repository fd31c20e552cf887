// Fat binaries and loaded modules. Nothing is decoded until it is used.
#pragma once

#include "decoder.h"
#include "memory.h"

#include <list>

namespace hip {

struct Module;

struct Function {
    Module* module = nullptr;
    std::string name;
    const sim_kernel* kernel = nullptr; // Null until it is used.
    u64 id = 0, launches = 0, reported_launches = 0;
    std::string stale_load;
};

struct Variable {
    Module* module = nullptr;
    std::string name;
    void* managed = nullptr; // If so, the module holds only a pointer to it.
};

struct Module {
    const void* wrapper = nullptr; // A fat binary's.
    std::string copy;              // A loaded module's image.
    std::string_view image;
    std::string key;
    sim_module* loaded = nullptr;
    std::map<std::string, Function> functions;
    std::list<void*> variables_in_use;
};

class Modules {
public:
    Modules(sim_device* device, Memory& memory, Report& report)
        : decoder(report), device_(device), memory_(memory), report_(report) {}

    Module& add_fat_binary(const void* wrapper);
    void add_kernel(Module& module, const void* host_stub, const char* name);
    void add_variable(const void* on_host, const Variable& variable);
    Module& add_image(std::string_view image);
    void remove(Module& module);
    void reset_variables();

    Module& module(const void* handle);
    Function& function(hipFunction_t handle);
    Function& kernel(const void* host_stub);
    Function& function_named(Module& module, const char* name);
    const Allocation& variable(const void* on_host);
    const Allocation& variable_named(Module& module, const std::string& name, hipError_t if_missing);
    void add_code(Function& function);

    void report_use(Function& function);
    void report_all_use();
    void forget_use();

    Decoder decoder;

private:
    void load(Module& module);
    void link_managed_variables(Module& module);
    Function& described(Function& function, hipError_t if_missing);
    Function& entry(Module& module, const std::string& name);
    void check(sim_status status);

    sim_device* device_;
    Memory& memory_;
    Report& report_;
    std::list<Module> modules_;
    std::map<const void*, Function*> functions_; // By host stub, and by their own address, which is their handle.
    std::map<const void*, Variable> variables_;
    u64 next_id_ = 0;
};

} // namespace hip
