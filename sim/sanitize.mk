# `make sanitize` runs the pool's tests under the address, undefined-behaviour and thread sanitizers (Linux, GCC).
# The instrumented extensions stay in build/, and the installed one is left alone.
.PHONY: sanitize sanitize-address sanitize-thread

sanitize: sanitize-address sanitize-thread

sanitize-address: SANITIZERS = address,undefined
sanitize-address: RUNTIME = libasan.so
sanitize-thread: SANITIZERS = thread
sanitize-thread: RUNTIME = libtsan.so

# Python is not instrumented, so the runtime is preloaded, and libstdc++ with it so that it sees exceptions. Python
# frees little at exit, hence no leak check. Older runtimes cannot start under full address randomisation.
sanitize-address sanitize-thread: .venv/.ready
	cmake -S sim -B build/$@ -DCMAKE_BUILD_TYPE=RelWithDebInfo -DGAITSCOPE_SANITIZE=$(SANITIZERS) \
	  -DCMAKE_CXX_FLAGS_RELWITHDEBINFO=-O1 -DPython_EXECUTABLE=$(abspath $(PY))
	echo called_from_lib:libmujoco.so > build/$@/suppressions
	cmake --build build/$@ --parallel 2
	$$(setarch -R true 2>/dev/null && echo setarch -R) env OMP_NUM_THREADS=1 \
	  LD_PRELOAD="$$($(CXX) -print-file-name=$(RUNTIME)) $$($(CXX) -print-file-name=libstdc++.so)" \
	  ASAN_OPTIONS=detect_leaks=0 UBSAN_OPTIONS=halt_on_error=1:print_stacktrace=1 \
	  TSAN_OPTIONS=halt_on_error=1:suppressions=build/$@/suppressions \
	  $(PY) tests/sim/run_sanitized.py build/$@
