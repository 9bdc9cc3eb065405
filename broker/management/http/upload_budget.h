#pragma once

#include <cstddef>
#include <memory>
#include <mutex>
#include <utility>

namespace quorate::management {

// The memory for large request bodies, from their first byte until they are parsed. Bodies that all
// waited would wait for ever, so one at a time may go beyond it. Thread-safe.
class UploadBudget {
 public:
  // That of one body.
  class Share {
   public:
    explicit Share(std::shared_ptr<UploadBudget> budget) : budget_(std::move(budget)) {}
    Share(const Share&) = delete;
    Share& operator=(const Share&) = delete;
    ~Share();

    // Counts what the body has come to, and says whether more of it may be read now.
    bool GrowTo(size_t bytes);

   private:
    const std::shared_ptr<UploadBudget> budget_;
    size_t bytes_ = 0;
  };

  explicit UploadBudget(size_t size) : size_(size) {}

  size_t size() const { return size_; }

 private:
  const size_t size_;
  std::mutex mutex_;
  size_t used_ = 0;
  const Share* borrower_ = nullptr;
};

}  // namespace quorate::management
