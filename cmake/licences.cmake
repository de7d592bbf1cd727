# A wheel holds the licence of each library that is compiled into it, from the copy that was used.
function(stepscope_bundle_licence name source_dir debian_package)
  if(source_dir)
    file(GLOB found ${source_dir}/LICENSE*)
  else()
    file(GLOB found /usr/share/doc/${debian_package}/copyright
                    /usr/share/licenses/${name}*/LICENSE*)
  endif()
  if(NOT found)
    message(WARNING "The licence of ${name} was not found. Add it before passing this wheel on.")
  endif()
  install(FILES ${found} DESTINATION ${SKBUILD_METADATA_DIR}/licenses/${name} COMPONENT wheel)
endfunction()

stepscope_bundle_licence(simdjson "${simdjson_SOURCE_DIR}" libsimdjson-dev)
if(isal_SOURCE_DIR)
  stepscope_bundle_licence(ISA-L ${isal_SOURCE_DIR} "")
endif()
stepscope_bundle_licence(fmt "${fmt_SOURCE_DIR}" libfmt-dev)
stepscope_bundle_licence(CLI11 "${cli11_SOURCE_DIR}" libcli11-dev)
stepscope_bundle_licence(protozero "${protozero_SOURCE_DIR}" libprotozero-dev)
install(FILES ${PROJECT_SOURCE_DIR}/src/output/html/page/chart-licence.txt
        DESTINATION ${SKBUILD_METADATA_DIR}/licenses/Chart.js COMPONENT wheel)
file(GLOB nanobind_licences LIST_DIRECTORIES ON ${nanobind_DIR}/../../nanobind-*.dist-info/licenses)
stepscope_bundle_licence(nanobind "${nanobind_licences}" nanobind-dev)

# nanobind brings this library, whose licence is only in its headers.
file(GLOB robin_map ${nanobind_DIR}/../ext/robin_map/include/tsl/robin_map.h)
if(robin_map)
  file(STRINGS ${robin_map} notice REGEX "^ \\*( |$)" LIMIT_COUNT 21)
  list(JOIN notice "\n" notice)
  file(WRITE ${PROJECT_BINARY_DIR}/robin-map/LICENSE "${notice}\n")
  stepscope_bundle_licence(robin-map ${PROJECT_BINARY_DIR}/robin-map "")
endif()
