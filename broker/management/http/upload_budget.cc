#include "broker/management/http/upload_budget.h"

namespace quorate::management {

UploadBudget::Share::~Share() {
  const std::scoped_lock lock(budget_->mutex_);
  budget_->used_ -= bytes_;
  if (budget_->borrower_ == this) budget_->borrower_ = nullptr;
}

bool UploadBudget::Share::GrowTo(size_t bytes) {
  const std::scoped_lock lock(budget_->mutex_);
  budget_->used_ += bytes - std::exchange(bytes_, bytes);
  if (budget_->used_ <= budget_->size_) return true;
  if (budget_->borrower_ == nullptr) budget_->borrower_ = this;
  return budget_->borrower_ == this;
}

}  // namespace quorate::management
