# compare.py builds its own copy. This one keeps the source under the project's warnings and lint.
add_executable(amqpload amqpload/main.cc)
target_link_libraries(amqpload PRIVATE OpenSSL::SSL quorate_warnings)
