quorate_library(amqp PUBLIC quorate_base)
