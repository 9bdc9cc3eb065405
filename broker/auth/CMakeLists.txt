quorate_library(auth
  PUBLIC quorate_base
  PRIVATE OpenSSL::Crypto ${ARGON2_LIBRARY} ${PCRE2_LIBRARY} Threads::Threads)
