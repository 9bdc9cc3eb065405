#include "broker/auth/crypto.h"

#include <memory>

namespace quorate::auth {
namespace {

constexpr size_t kNonceBytes = 12;
constexpr size_t kTagBytes = 16;

const unsigned char* BytesOf(std::string_view text) {
  return reinterpret_cast<const unsigned char*>(text.data());
}

// Works in place. Encrypting writes `tag`, and decrypting checks it.
bool RunCipher(std::string_view key, std::string_view nonce, std::string& text, std::string& tag,
               bool encrypts) {
  const std::unique_ptr<EVP_CIPHER_CTX, decltype(&EVP_CIPHER_CTX_free)> cipher(EVP_CIPHER_CTX_new(),
                                                                               EVP_CIPHER_CTX_free);
  auto* bytes = reinterpret_cast<unsigned char*>(text.data());
  int size = 0;
  return EVP_CipherInit(cipher.get(), EVP_aes_256_gcm(), BytesOf(key), BytesOf(nonce),
                        encrypts ? 1 : 0) == 1 &&
         EVP_CipherUpdate(cipher.get(), bytes, &size, bytes, static_cast<int>(text.size())) == 1 &&
         (encrypts ||
          EVP_CIPHER_CTX_ctrl(cipher.get(), EVP_CTRL_AEAD_SET_TAG, kTagBytes, tag.data()) == 1) &&
         EVP_CipherFinal(cipher.get(), bytes, &size) == 1 &&
         (!encrypts ||
          EVP_CIPHER_CTX_ctrl(cipher.get(), EVP_CTRL_AEAD_GET_TAG, kTagBytes, tag.data()) == 1);
}

}  // namespace

std::string Seal(std::string_view key, std::string_view bytes) {
  const std::string nonce = RandomBytes(kNonceBytes);
  std::string text(bytes);
  std::string tag(kTagBytes, '\0');
  CHECK(RunCipher(key, nonce, text, tag, /*encrypts=*/true));
  return nonce + tag + text;
}

std::optional<std::string> Unseal(std::string_view key, std::string_view sealed) {
  if (sealed.size() < kNonceBytes + kTagBytes) return std::nullopt;
  std::string tag(sealed.substr(kNonceBytes, kTagBytes));
  std::string text(sealed.substr(kNonceBytes + kTagBytes));
  if (!RunCipher(key, sealed.substr(0, kNonceBytes), text, tag, /*encrypts=*/false))
    return std::nullopt;
  return text;
}

}  // namespace quorate::auth
