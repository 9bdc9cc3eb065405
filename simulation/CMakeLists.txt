# log.cc takes the place of base/log.cc, so these are the program's own objects and not a library.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cc)
add_executable(simulate ${sources})
target_link_libraries(simulate PRIVATE quorate_amqp10 quorate_cluster quorate_links quorate_mqtt quorate_session quorate_stream
                      CLI11::CLI11 quorate_warnings)
quorate_join_by_folder(simulate)

if(BUILD_TESTING)
  # In parts, which run side by side.
  foreach(first RANGE 1 1000 125)
    add_test(NAME simulation_from_${first} COMMAND simulate --seed ${first} --count 125)
  endforeach()
  add_test(NAME simulation_replays COMMAND simulate --seed 1001 --count 20 --twice)
  add_test(NAME simulation_capacity COMMAND simulate --seed 1 --capacity)
endif()
