cmake_minimum_required(VERSION 3.18)
project(gaitscope LANGUAGES CXX)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(GAITSCOPE_SANITIZE "" CACHE STRING "Value of -fsanitize=, such as address or thread")

find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
find_package(Threads REQUIRED)

# Finds a package without importing it: an isolated build has MuJoCo's library but not all that its import needs.
function(find_python_package name result)
  execute_process(
    COMMAND "${Python_EXECUTABLE}" -c
            "import importlib.util as u; print(u.find_spec('${name}').submodule_search_locations[0])"
    OUTPUT_VARIABLE folder OUTPUT_STRIP_TRAILING_WHITESPACE RESULT_VARIABLE failed)
  if(failed)
    message(FATAL_ERROR "${name} is not installed for ${Python_EXECUTABLE}")
  endif()
  file(TO_CMAKE_PATH "${folder}" folder)
  set(${result} "${folder}" PARENT_SCOPE)
endfunction()

find_python_package(pybind11 PYBIND11_FOLDER)
find_package(pybind11 CONFIG REQUIRED HINTS "${PYBIND11_FOLDER}/share/cmake/pybind11")

find_python_package(mujoco MUJOCO_FOLDER)
file(GLOB MUJOCO_LIBRARY "${MUJOCO_FOLDER}/libmujoco.so.*" "${MUJOCO_FOLDER}/libmujoco.*.dylib"
     "${MUJOCO_FOLDER}/mujoco.lib")
if(NOT MUJOCO_LIBRARY)
  message(FATAL_ERROR "No MuJoCo library to link against in ${MUJOCO_FOLDER}")
endif()

pybind11_add_module(_core NO_EXTRAS
  csrc/control.cc csrc/fields.cc csrc/hooks.cc csrc/memo.cc csrc/models.cc csrc/module.cc csrc/planning.cc
  csrc/pool.cc csrc/queries.cc csrc/reset.cc csrc/step.cc)
target_include_directories(_core SYSTEM PRIVATE "${MUJOCO_FOLDER}/include")
target_link_libraries(_core PRIVATE "${MUJOCO_LIBRARY}" Threads::Threads)

if(NOT MSVC)
  # Without fused multiply-adds, torques are the same on every CPU and equal NumPy's.
  target_compile_options(_core PRIVATE -Wall -Wextra -ffp-contract=off)
  # The bindings hold no loops, and take most of the build's time.
  set_source_files_properties(csrc/module.cc PROPERTIES COMPILE_OPTIONS -O1)
endif()
if(GAITSCOPE_SANITIZE)
  target_compile_options(_core PRIVATE -fsanitize=${GAITSCOPE_SANITIZE} -fno-omit-frame-pointer -g1)
  target_link_options(_core PRIVATE -fsanitize=${GAITSCOPE_SANITIZE})
endif()

# Python imports mujoco first, which loads the library. The path serves tools that open the extension on its own.
if(APPLE)
  set_target_properties(_core PROPERTIES INSTALL_RPATH "@loader_path/../../mujoco")
else()
  set_target_properties(_core PROPERTIES INSTALL_RPATH "$ORIGIN/../../mujoco")
endif()
install(TARGETS _core LIBRARY DESTINATION gaitscope/sim)
