#include "broker/management/http/console_site.h"

#include <algorithm>

#include "broker/management/http/console_files.h"
#include "broker/management/http/responses.h"

namespace quorate::management {
namespace {

constexpr std::string_view kPage = "index.html";

// Trusted types make the browser refuse any text that a script would turn into markup.
constexpr std::string_view kContentSecurityPolicy =
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
    "require-trusted-types-for 'script'; trusted-types 'none'";

std::string_view FileAt(std::span<const std::string> path) {
  if (path.size() == 1 && path[0].empty()) return kPage;
  // The page's links are relative, so it works only at the root.
  if (path.size() == 2 && path[0] == "console" && path[1] != kPage) return path[1];
  return {};
}

}  // namespace

HttpResponse ServeConsole(std::string_view method, std::span<const std::string> path) {
  const std::span<const ConsoleFile> files = ConsoleFiles();
  const auto file = std::ranges::find(files, FileAt(path), &ConsoleFile::name);
  if (file == files.end()) return NoSuchObject();
  if (method != "GET") return WrongMethod({"GET"});
  return {.body = std::string(file->content),
          .content_type = std::string(file->content_type),
          .headers = {{"Content-Security-Policy", std::string(kContentSecurityPolicy)},
                      {"Cross-Origin-Resource-Policy", "same-origin"},
                      {"Referrer-Policy", "same-origin"}}};
}

}  // namespace quorate::management
