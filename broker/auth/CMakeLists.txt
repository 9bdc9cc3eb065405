quorate_library(auth
  PUBLIC quorate_base ${CJOSE_LIBRARY}
  PRIVATE OpenSSL::Crypto ${ARGON2_LIBRARY} ${LDAP_LIBRARY} ${LBER_LIBRARY} ${PCRE2_LIBRARY} Boost::url
          nlohmann_json::nlohmann_json absl::time Threads::Threads)
