#include "broker/server/login.h"

#include "broker/amqp/field_table.h"
#include "broker/auth/authenticator.h"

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
  return Credentials{*user, password};
}

bool HasCertificate(const Client& client) {
  return client.tls && !client.tls->peer_subject.empty();
}

// The response, an identity to act as, is ignored.
std::optional<Credentials> ReadCertificate(const Client& client, CertificateLogin login) {
  if (!client.tls) return std::nullopt;
  const std::string& name = login == CertificateLogin::kCommonName ? client.tls->peer_common_name
                                                                   : client.tls->peer_subject;
  if (name.empty()) return std::nullopt;
  return Credentials{.user = name};
}

}  // namespace

std::string_view MechanismsFor(const Client& client) {
  return HasCertificate(client) ? "PLAIN AMQPLAIN ANONYMOUS EXTERNAL" : "PLAIN AMQPLAIN ANONYMOUS";
}

std::optional<Credentials> ReadCredentials(std::string_view mechanism, std::string_view response,
                                           const Client& client, const Options& options) {
  if (mechanism == "PLAIN") return ReadPlain(response);
  if (mechanism == "AMQPLAIN") return ReadAmqplain(amqp::TableView(response));
  // As in RabbitMQ, it is only a short way to say guest and guest.
  if (mechanism == "ANONYMOUS") return Credentials{auth::kGuest, auth::kGuest};
  if (mechanism == "EXTERNAL") return ReadCertificate(client, options.certificate_login);
  return std::nullopt;
}

}  // namespace quorate::server
