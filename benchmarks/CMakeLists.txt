if(BUILD_TESTING)
  find_package(benchmark CONFIG REQUIRED)
  add_executable(microbenchmarks codec.cc routing.cc shard.cc)
  target_link_libraries(microbenchmarks PRIVATE
    quorate_amqp091 quorate_queue quorate_routing quorate_warnings benchmark::benchmark_main)
  quorate_join_by_folder(microbenchmarks)
endif()
