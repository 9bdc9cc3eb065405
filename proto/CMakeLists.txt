file(GLOB protos CONFIGURE_DEPENDS *.proto)
set(generated ${PROJECT_BINARY_DIR}/generated)
file(MAKE_DIRECTORY ${generated})

add_library(quorate_proto STATIC)
foreach(proto ${protos})
  get_filename_component(name ${proto} NAME_WE)
  set(outputs ${generated}/proto/${name}.pb.cc ${generated}/proto/${name}.pb.h)
  add_custom_command(OUTPUT ${outputs}
    COMMAND protobuf::protoc --cpp_out=${generated} -I${PROJECT_SOURCE_DIR} ${proto}
    DEPENDS ${proto})
  target_sources(quorate_proto PRIVATE ${outputs})
  list(APPEND all_outputs ${outputs})
endforeach()
# What clang-tidy needs, without compiling anything.
add_custom_target(generated_sources DEPENDS ${all_outputs})
add_dependencies(quorate_proto generated_sources)
target_include_directories(quorate_proto SYSTEM PUBLIC ${generated})
target_link_libraries(quorate_proto PUBLIC protobuf::libprotobuf)
set_property(TARGET quorate_proto PROPERTY QUORATE_FOLDERS proto)
