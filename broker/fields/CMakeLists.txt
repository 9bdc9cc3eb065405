quorate_library(fields PURE PUBLIC quorate_base)
