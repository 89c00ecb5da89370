# Read by llama.cpp's own project() call. The Python package switches on a library of command-line helpers and an
# HTTP client that it never loads; they are a large share of the compile.
set(LLAMA_BUILD_COMMON OFF)

# Some virtual machines list Intel's AMX among the processor's features, yet kill a program that uses it.
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64")
    include(CheckCCompilerFlag)
    check_c_compiler_flag(-mno-amx-tile KNOWS_AMX)
    if(KNOWS_AMX)
        add_compile_options(-mno-amx-tile -mno-amx-int8 -mno-amx-bf16)
    endif()
endif()
