#include "broker/session/login.h"

#include <string>

#include "broker/auth/authenticator.h"
#include "broker/fields/field_table.h"

namespace quorate::session {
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

std::optional<Credentials> ReadAmqplain(fields::TableView table) {
  const auto user = table.Find("LOGIN").value_or(fields::FieldView()).AsString();
  const auto password = table.Find("PASSWORD").value_or(fields::FieldView()).AsString();
  if (!user || !password) return std::nullopt;
  return Credentials{*user, password};
}

// The response, an identity to act as, is ignored.
std::optional<Credentials> ReadCertificate(const tls::SessionInfo& tls, CertificateLogin login) {
  const std::string& name =
      login == CertificateLogin::kCommonName ? tls.peer_common_name : tls.peer_subject;
  if (name.empty()) return std::nullopt;
  return Credentials{.user = name};
}

}  // namespace

std::string_view MechanismsFor(const tls::SessionInfo* tls) {
  const bool has_certificate = tls && !tls->peer_subject.empty();
  return has_certificate ? "PLAIN AMQPLAIN ANONYMOUS EXTERNAL" : "PLAIN AMQPLAIN ANONYMOUS";
}

std::optional<Credentials> ReadCredentials(std::string_view mechanism, std::string_view response,
                                           const tls::SessionInfo* tls,
                                           CertificateLogin certificate_login) {
  if (mechanism == "PLAIN") return ReadPlain(response);
  if (mechanism == "AMQPLAIN") return ReadAmqplain(fields::TableView(response));
  // As in RabbitMQ, it is only a short way to say guest and guest.
  if (mechanism == "ANONYMOUS") return Credentials{auth::kGuest, auth::kGuest};
  if (mechanism == "EXTERNAL" && tls) return ReadCertificate(*tls, certificate_login);
  return std::nullopt;
}

}  // namespace quorate::session
