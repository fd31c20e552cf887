# A seed must give the same bits on every host, so the compiler may not contract or reorder arithmetic.
add_compile_options(-ffp-contract=off -fno-math-errno -fno-trapping-math -fno-strict-aliasing -ftree-vectorize)
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU" AND NOT REGRESS_CHECKED) # clang-tidy reads the flags of the checked build.
  add_compile_options(-fvect-cost-model=dynamic -fno-tree-loop-distribute-patterns)
endif()
include_directories(. include)

file(GLOB machine CONFIGURE_DEPENDS *.cpp decode/*.cpp machine/*.cpp operations/*.cpp races/*.cpp)
file(GLOB arithmetic CONFIGURE_DEPENDS instructions/*.cpp numeric/*.cpp)

add_library(regress_sim SHARED ${machine} ${arithmetic})
target_compile_definitions(regress_sim PRIVATE SIM_WIDTH=baseline)
target_include_directories(regress_sim INTERFACE include)

# The arithmetic is compiled again for each wider vector. Of the copies of an inline function the linker keeps the first,
# so linking from the narrowest to the widest never gives a host code that it cannot run.
function(add_width name architecture)
  add_library(regress_sim_${name} OBJECT ${arithmetic})
  target_compile_definitions(regress_sim_${name} PRIVATE SIM_WIDTH=${name})
  target_compile_options(regress_sim_${name} PRIVATE -march=${architecture})
  target_link_libraries(regress_sim PRIVATE $<TARGET_OBJECTS:regress_sim_${name}>)
  add_dependencies(regress_sim regress_sim_${name})
endfunction()

if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64" AND NOT REGRESS_CHECKED)
  add_width(avx2 x86-64-v3)
  add_width(avx512 x86-64-v4)
  set_source_files_properties(decode/catalog.cpp PROPERTIES COMPILE_DEFINITIONS SIM_WIDER_VECTORS)
endif()

install(TARGETS regress_sim LIBRARY DESTINATION ${NATIVE_PACKAGE})
