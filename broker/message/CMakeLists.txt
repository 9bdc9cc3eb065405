quorate_library(message PURE
  ROOMS amqp10
  PUBLIC quorate_base quorate_proto quorate_fields
  PRIVATE ${DEFLATE_LIBRARY} ${LZ4_LIBRARY} ${SNAPPY_LIBRARY} ${ZSTD_LIBRARY} Boost::url)
