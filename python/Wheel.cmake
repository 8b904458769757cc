# `pip install .` reads this before the rest of the build. It provides the dependencies and the
# compiler's cache, as scripts/build does.

set(GCONV_SDK sdk CACHE STRING "The component of scripts/tools/provision.py to build against")
execute_process(COMMAND bash -c "source scripts/tools/common.sh && provision ${GCONV_SDK}"
                WORKING_DIRECTORY ${PROJECT_SOURCE_DIR} OUTPUT_VARIABLE sdk
                OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
list(PREPEND CMAKE_PREFIX_PATH ${sdk})
get_filename_component(cache ${sdk} DIRECTORY)
set(CMAKE_CXX_COMPILER_LAUNCHER
    env CCACHE_DIR=${cache}/ccache CCACHE_BASEDIR=${PROJECT_SOURCE_DIR} ${sdk}/bin/ccache)
