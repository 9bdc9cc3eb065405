#include "broker/fields/strings.h"

#include <boost/locale/utf.hpp>

namespace quorate::fields {

bool IsUtf8(std::string_view text) {
  namespace utf = boost::locale::utf;
  for (const char* next = text.begin(); next != text.end();) {
    if (!utf::is_valid_codepoint(utf::utf_traits<char>::decode(next, text.end()))) return false;
  }
  return true;
}

}  // namespace quorate::fields
