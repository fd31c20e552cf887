#include "instructions/families.h"

namespace sim::SIM_WIDTH {

void add_arithmetic(Table& table) {
    Catalog catalog(table);
    add_scalar(table);
    add_integer(catalog);
    add_floating(catalog);
    add_comparisons(catalog);
    add_packed(catalog);
    add_dual(catalog);
    add_lanes(table);
    add_matrix(table);
    add_microscale(catalog);
}

} // namespace sim::SIM_WIDTH
