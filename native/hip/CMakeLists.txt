# symbols.txt gives the version script, and a weak stub for each call. A call that is modelled overrides its stub.
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS symbols.txt)
file(STRINGS symbols.txt lines REGEX "^[^#]")
string(REGEX MATCHALL "[^; ]+" words "${lines}")
set(stubs "extern \"C\" int report_unmodelled_call(const char* name);\n")
set(script "REGRESS { global: regress*; local: _Z*; };\n")
set(empty_script "")
set(closing "")
foreach(word IN LISTS words)
  if(word MATCHES "^(.*):$")
    string(APPEND script "${closing}${CMAKE_MATCH_1} {\n")
    string(APPEND empty_script "${CMAKE_MATCH_1} {};\n")
    set(closing "};\n")
    set(is_versioned ON)
  elseif(word STREQUAL "unversioned")
    set(is_versioned OFF)
  else()
    string(APPEND stubs "extern \"C\" __attribute__((weak, visibility(\"default\"))) int ${word}() "
                        "{ return report_unmodelled_call(\"${word}\"); }\n")
    if(is_versioned)
      string(APPEND script "  ${word};\n")
    endif()
  endif()
endforeach()
file(CONFIGURE OUTPUT stubs.cpp CONTENT "${stubs}")
file(CONFIGURE OUTPUT versions.map CONTENT "${script}${closing}")
file(CONFIGURE OUTPUT empty_versions.map CONTENT "${empty_script}")
file(CONFIGURE OUTPUT empty.cpp CONTENT "")
set(generated ${CMAKE_CURRENT_BINARY_DIR})

# A wheel cannot hold symbolic links, so each library is one file, and its soname is set by hand.
function(add_runtime name file soname script)
  add_library(${name} SHARED ${ARGN})
  set_target_properties(${name} PROPERTIES OUTPUT_NAME ${file} PREFIX "" SUFFIX "" NO_SONAME ON
                                           INSTALL_RPATH "$ORIGIN" LINK_DEPENDS ${script})
  target_link_options(${name} PRIVATE LINKER:-soname,${soname} LINKER:--version-script,${script})
endfunction()

file(GLOB sources CONFIGURE_DEPENDS *.cpp api/*.cpp)
list(FILTER sources EXCLUDE REGEX "/redirect.cpp$")
add_runtime(regress_hip libamdhip64.so libamdhip64.so.7 ${generated}/versions.map ${sources} ${generated}/stubs.cpp)
target_include_directories(regress_hip PRIVATE . ${PROJECT_SOURCE_DIR}/regress/toolchains/include)
target_link_libraries(regress_hip PRIVATE regress_sim ${CMAKE_DL_LIBS} pthread)
# It has a thread and exit handlers, so it must never be unloaded.
target_link_options(regress_hip PRIVATE LINKER:-z,nodelete LINKER:-Bsymbolic-functions)
# The time goes to the simulator, so the runtime is compiled for a quick install.
target_compile_options(regress_hip PRIVATE -O1 -Wno-missing-field-initializers)
if(NOT REGRESS_CHECKED)
  set_target_properties(regress_hip PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
endif()
set_source_files_properties(${generated}/stubs.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON COMPILE_OPTIONS -O0)

# The older soname has only the versions. The loader finds the symbols in the library above.
add_runtime(regress_hip_6 libamdhip64.so.6 libamdhip64.so.6 ${generated}/empty_versions.map ${generated}/empty.cpp)
target_link_options(regress_hip_6 PRIVATE LINKER:--no-as-needed)
target_link_libraries(regress_hip_6 PRIVATE regress_hip)

# The loader gives an audit library a namespace of its own, which the sanitizers cannot reach.
add_library(regress_redirect MODULE redirect.cpp)
target_compile_options(regress_redirect PRIVATE -fno-sanitize=all -fno-exceptions)
target_link_options(regress_redirect PRIVATE -fno-sanitize=all LINKER:--as-needed)
target_link_libraries(regress_redirect PRIVATE ${CMAKE_DL_LIBS})

install(TARGETS regress_hip regress_hip_6 regress_redirect LIBRARY DESTINATION ${NATIVE_PACKAGE})
