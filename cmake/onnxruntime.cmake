# Defines the target `onnxruntime::headers` if ONNX Runtime's headers can be had, and
# `onnxruntime::onnxruntime` if its library came with them. Its wheels have no headers, so they come
# from the system, from conda-forge where micromamba is installed, or else from its release on GitHub.
# With FETCHCONTENT_FULLY_DISCONNECTED, nothing is fetched.

# The oldest release that the adapter supports, so that it cannot come to need a later one.
set(onnxruntime_release 1.16.3)
set(onnxruntime_folder ${PROJECT_BINARY_DIR}/_deps/onnxruntime)
if(CMAKE_SYSTEM_PROCESSOR STREQUAL aarch64)
  set(onnxruntime_archive onnxruntime-linux-aarch64-${onnxruntime_release})
  set(onnxruntime_sha256 784dbef93b40196aa668d29d78294a81c0d21361d36530b817bb24d87e8730e8)
else()
  set(onnxruntime_archive onnxruntime-linux-x64-${onnxruntime_release})
  set(onnxruntime_sha256 b072f989d6315ac0e22dcb4771b083c5156d974a3496ac3504c77f4062eb248e)
endif()
set(onnxruntime_prefixes ${onnxruntime_folder}/conda ${onnxruntime_folder}/${onnxruntime_archive})

macro(tenure_find_onnxruntime_headers)
  find_path(TENURE_ONNXRUNTIME_INCLUDE_DIR onnxruntime_c_api.h PATHS ${onnxruntime_prefixes}
    PATH_SUFFIXES include onnxruntime onnxruntime/core/session include/onnxruntime/core/session)
endmacro()

tenure_find_onnxruntime_headers()
find_program(micromamba micromamba NO_CACHE)
if(NOT TENURE_ONNXRUNTIME_INCLUDE_DIR AND micromamba AND NOT FETCHCONTENT_FULLY_DISCONNECTED)
  message(STATUS "ONNX Runtime's headers are not installed; fetching them from conda-forge")
  execute_process(COMMAND ${micromamba} create --yes --quiet --no-deps
    --prefix ${onnxruntime_folder}/conda --override-channels --channel conda-forge
    "onnxruntime-cpp=${onnxruntime_release}=*cpu")
  tenure_find_onnxruntime_headers()
endif()
if(NOT TENURE_ONNXRUNTIME_INCLUDE_DIR AND NOT FETCHCONTENT_FULLY_DISCONNECTED)
  message(STATUS "ONNX Runtime's headers are not installed; fetching them from GitHub")
  set(releases https://github.com/microsoft/onnxruntime/releases/download)
  file(DOWNLOAD ${releases}/v${onnxruntime_release}/${onnxruntime_archive}.tgz
    ${onnxruntime_folder}/release.tgz TLS_VERIFY ON INACTIVITY_TIMEOUT 30 STATUS download)
  if(download MATCHES "^0;")
    # EXPECTED_HASH would also end the build when there is no network.
    file(SHA256 ${onnxruntime_folder}/release.tgz downloaded_sha256)
    if(downloaded_sha256 STREQUAL onnxruntime_sha256)
      file(ARCHIVE_EXTRACT INPUT ${onnxruntime_folder}/release.tgz DESTINATION ${onnxruntime_folder})
      tenure_find_onnxruntime_headers()
    else()
      message(WARNING "${onnxruntime_archive}.tgz has the SHA-256 ${downloaded_sha256}, and not "
        "${onnxruntime_sha256}, so it is not used; check what the network's proxy returns")
    endif()
  endif()
endif()

if(NOT TENURE_ONNXRUNTIME_INCLUDE_DIR)
  message(WARNING "ONNX Runtime's headers cannot be fetched, so this build will not serve it; "
    "set TENURE_ONNXRUNTIME_INCLUDE_DIR to the folder of onnxruntime_c_api.h")
  return()
endif()
set(onnxruntime_header ${TENURE_ONNXRUNTIME_INCLUDE_DIR}/onnxruntime_c_api.h)
if(NOT EXISTS ${onnxruntime_header})
  message(FATAL_ERROR "There is no ${onnxruntime_header}; "
    "set TENURE_ONNXRUNTIME_INCLUDE_DIR to the folder that has that file")
endif()
file(STRINGS ${onnxruntime_header} onnxruntime_version REGEX "^#define ORT_API_VERSION ")
string(REGEX MATCH "[0-9]+" onnxruntime_version "${onnxruntime_version}")
if(NOT onnxruntime_version GREATER_EQUAL 16)
  message(WARNING "${onnxruntime_header} is older than ONNX Runtime 1.16, so this build will not "
    "serve it; set TENURE_ONNXRUNTIME_INCLUDE_DIR to the folder of a newer one")
  return()
endif()
add_library(onnxruntime::headers INTERFACE IMPORTED)
target_include_directories(onnxruntime::headers INTERFACE ${TENURE_ONNXRUNTIME_INCLUDE_DIR})

find_library(onnxruntime_library onnxruntime PATHS ${onnxruntime_prefixes} PATH_SUFFIXES lib NO_CACHE)
if(onnxruntime_library)
  add_library(onnxruntime::onnxruntime INTERFACE IMPORTED)
  target_link_libraries(onnxruntime::onnxruntime INTERFACE
    onnxruntime::headers ${onnxruntime_library})
endif()
