#pragma once

#include <cstdlib>
#include <memory>
#include <new>

namespace sim {

// An array of plain data that starts as zeros. Pages of a large one that are never touched take no memory.
template <class Item>
class ZeroedArray {
public:
    ZeroedArray() = default;
    explicit ZeroedArray(std::size_t count) : items_(static_cast<Item*>(std::calloc(count + 1, sizeof(Item)))) {
        if (!items_) throw std::bad_alloc();
    }

    [[nodiscard]] Item* get() const { return items_.get(); }
    Item& operator[](std::size_t index) const { return items_.get()[index]; }
    explicit operator bool() const { return items_ != nullptr; }

private:
    struct Free {
        void operator()(Item* items) const { std::free(items); }
    };
    std::unique_ptr<Item, Free> items_;
};

} // namespace sim
