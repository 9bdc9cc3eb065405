quorate_library(amqp PURE PUBLIC quorate_base)
