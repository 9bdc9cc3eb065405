quorate_library(tls PUBLIC quorate_base OpenSSL::SSL)
