#include "modules.h"

#include <cstring>

namespace hip {
namespace {

// What the compiler passes to __hipRegisterFatBinary.
struct FatBinaryWrapper {
    u32 magic, version;
    const void* image;
};

constexpr u32 FAT_BINARY_MAGIC = 0x4849'5046;

} // namespace

Module& Modules::add_fat_binary(const void* wrapper) {
    Module& module = modules_.emplace_back();
    module.wrapper = wrapper;
    return module;
}

void Modules::add_kernel(Module& module, const void* host_stub, const char* name) {
    functions_.emplace(host_stub, &entry(module, name)); // A template's stub may be in many modules. The first wins.
}

void Modules::add_variable(const void* on_host, const Variable& variable) { variables_.emplace(on_host, variable); }

Module& Modules::add_image(std::string_view image) {
    Module& module = modules_.emplace_back();
    module.image = module.copy = image;
    try {
        load(module);
    } catch (Failure& failure) {
        remove(module);
        if (failure.status == hipErrorInvalidImage) failure.kind = EventKind::none; // A GPU would refuse it too.
        throw;
    }
    return module;
}

void Modules::remove(Module& module) {
    for (auto& [name, function] : module.functions) report_use(function);
    for (void* start : module.variables_in_use) memory_.release(start);
    std::erase_if(functions_, [&](const auto& each) { return each.second->module == &module; });
    std::erase_if(variables_, [&](const auto& each) { return each.second.module == &module; });
    if (module.loaded) sim_module_unload(module.loaded);
    modules_.remove_if([&](const Module& each) { return &each == &module; });
}

void Modules::reset_variables() {
    report_all_use();
    for (Module& module : modules_) {
        if (!module.loaded) continue;
        sim_module_reset(module.loaded);
        link_managed_variables(module);
    }
}

Module& Modules::module(const void* handle) {
    for (Module& each : modules_) {
        if (&each == handle) return each;
    }
    fail(hipErrorInvalidResourceHandle);
}

Function& Modules::function(hipFunction_t handle) {
    require(functions_.contains(handle), hipErrorInvalidResourceHandle);
    return kernel(handle);
}

Function& Modules::kernel(const void* host_stub) {
    const auto found = functions_.find(host_stub);
    require(found != functions_.end(), hipErrorInvalidDeviceFunction);
    return described(*found->second, hipErrorInvalidDeviceFunction);
}

Function& Modules::function_named(Module& module, const char* name) {
    require(name != nullptr && *name);
    return described(entry(module, name), hipErrorNotFound);
}

const Allocation& Modules::variable(const void* on_host) {
    const auto found = variables_.find(on_host);
    require(found != variables_.end(), hipErrorInvalidSymbol);
    const Variable& variable = found->second;
    if (variable.managed) return checked(memory_.holding(variable.managed));
    return variable_named(*variable.module, variable.name, hipErrorInvalidSymbol);
}

const Allocation& Modules::variable_named(Module& module, const std::string& name, hipError_t if_missing) {
    load(module);
    u64 address = 0, size = 0;
    require(sim_module_symbol(module.loaded, name.c_str(), &address, &size) == SIM_OK && size, if_missing);
    char* start = pointer_to(address);
    if (!memory_.starting_at(start)) {
        memory_.add_variable(start, size);
        module.variables_in_use.push_back(start);
    }
    return checked(memory_.starting_at(start));
}

void Modules::add_code(Function& function) {
    if (function.kernel->has_code) return;
    const Module& module = *function.module;
    const std::string record = decoder.record(module.image, module.key, function.name);
    check(sim_module_add_code(module.loaded, function.name.c_str(), record.data(), record.size()));
}

void Modules::report_use(Function& function) {
    if (function.launches == function.reported_launches) return;
    function.reported_launches = function.launches;
    sim_coverage coverage{};
    sim_module_coverage(function.module->loaded, function.name.c_str(), &coverage);
    report_.add_kernel(function.id, function.name, function.launches, coverage, function.stale_load);
}

void Modules::report_all_use() {
    for (const auto& [key, function] : functions_) report_use(*function);
}

void Modules::forget_use() {
    for (const auto& [key, function] : functions_) function->launches = function->reported_launches = 0;
}

void Modules::load(Module& module) {
    if (module.loaded) return;
    if (const auto* wrapper = static_cast<const FatBinaryWrapper*>(module.wrapper)) {
        if (wrapper->magic != FAT_BINARY_MAGIC) not_modelled("device code that was moved to a kpack archive");
        module.image = image_at(wrapper->image);
    }
    module.key = Decoder::key_of(module.image);
    const std::string record = decoder.record(module.image, module.key, "");
    check(sim_module_load(device_, record.data(), record.size(), 0, &module.loaded));
    link_managed_variables(module);
}

void Modules::link_managed_variables(Module& module) {
    for (const auto& [on_host, variable] : variables_) {
        if (variable.module != &module || !variable.managed) continue;
        u64 address = 0, size = 0;
        const sim_status found = sim_module_symbol(module.loaded, variable.name.c_str(), &address, &size);
        const u64 managed = address_of(variable.managed);
        if (found == SIM_OK && size == sizeof managed) std::memcpy(pointer_to(address), &managed, size);
    }
}

Function& Modules::described(Function& function, hipError_t if_missing) {
    if (function.kernel) return function;
    load(*function.module);
    require(sim_module_kernel(function.module->loaded, function.name.c_str(), &function.kernel) == SIM_OK, if_missing);
    return function;
}

Function& Modules::entry(Module& module, const std::string& name) {
    Function& function = module.functions[name];
    if (!function.module) {
        function.module = &module;
        function.name = name;
        function.id = next_id_++;
        functions_[&function] = &function;
    }
    return function;
}

void Modules::check(sim_status status) {
    if (status == SIM_OK) return;
    fail(hipErrorUnknown, status == SIM_OUT_OF_MEMORY ? EventKind::machine : EventKind::error, sim_error(device_));
}

} // namespace hip
