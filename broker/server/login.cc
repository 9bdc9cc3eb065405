#include "broker/server/login.h"

#include "broker/amqp/field_table.h"

namespace quorate::server {
namespace {

// An identity to act as, which is ignored; a user; and a password. Zero bytes separate them.
std::optional<Credentials> ReadPlain(std::string_view response) {
  const size_t first = response.find('\0');
  if (first == std::string_view::npos) return std::nullopt;
  response.remove_prefix(first + 1);
  const size_t second = response.find('\0');
  if (second == std::string_view::npos) return std::nullopt;
  return Credentials{response.substr(0, second), response.substr(second + 1)};
}

std::optional<Credentials> ReadAmqplain(amqp::TableView table) {
  const auto user = table.Find("LOGIN").value_or(amqp::FieldView()).AsString();
  const auto password = table.Find("PASSWORD").value_or(amqp::FieldView()).AsString();
  if (!user || !password) return std::nullopt;
  return Credentials{*user, *password};
}

}  // namespace

std::optional<Credentials> ReadCredentials(std::string_view mechanism, std::string_view response) {
  if (mechanism == "PLAIN") return ReadPlain(response);
  if (mechanism == "AMQPLAIN") return ReadAmqplain(amqp::TableView(response));
  return std::nullopt;
}

bool MayLogIn(const Credentials& credentials, const Peer& peer) {
  return credentials.user == "guest" && credentials.password == "guest" && peer.loopback;
}

}  // namespace quorate::server
