quorate_library(net
  ROOMS tls
  PUBLIC quorate_base OpenSSL::SSL
  PRIVATE quorate_fields Boost::headers Boost::url Threads::Threads
  TEST Boost::headers)
