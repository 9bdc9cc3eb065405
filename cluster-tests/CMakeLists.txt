# compare.py builds its own copies. These keep the source under the project's warnings and lint.
add_executable(amqpload amqpload/main.cc)
target_link_libraries(amqpload PRIVATE OpenSSL::SSL quorate_warnings)
add_executable(streamload streamload/main.cc)
target_link_libraries(streamload PRIVATE quorate_warnings)
add_executable(mqttload mqttload/main.cc)
target_link_libraries(mqttload PRIVATE OpenSSL::SSL quorate_warnings)
