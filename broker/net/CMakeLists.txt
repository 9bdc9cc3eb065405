quorate_library(net
  ROOMS tls
  PUBLIC quorate_base OpenSSL::SSL
  PRIVATE Boost::headers Threads::Threads)
