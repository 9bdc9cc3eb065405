#include "storage/memory_disk.h"

#include <functional>
#include <utility>

namespace quorate::storage {

// A treap whose nodes never change: an update copies the path to its key.
struct MemoryImage::Node {
  struct Item {
    std::string key;
    std::string value;
    size_t priority = 0;
  };

  std::shared_ptr<const Item> item;
  std::shared_ptr<const Node> left;
  std::shared_ptr<const Node> right;
};

namespace {

using Node = MemoryImage::Node;
using Tree = std::shared_ptr<const Node>;
using Item = std::shared_ptr<const Node::Item>;

Tree MakeTree(Item item, Tree left, Tree right) {
  return std::make_shared<const Node>(Node{std::move(item), std::move(left), std::move(right)});
}

// Every key of `low` is below every key of `high`.
Tree Join(const Tree& low, const Tree& high) {
  if (!low) return high;
  if (!high) return low;
  if (low->item->priority > high->item->priority) {
    return MakeTree(low->item, low->left, Join(low->right, high));
  }
  return MakeTree(high->item, Join(low, high->left), high->right);
}

// Returns the keys below and above `key`.
std::pair<Tree, Tree> Split(const Tree& tree, std::string_view key) {
  if (!tree) return {};
  const int order = key.compare(tree->item->key);
  if (order == 0) return {tree->left, tree->right};
  auto [low, high] = Split(order < 0 ? tree->left : tree->right, key);
  if (order < 0) return {std::move(low), MakeTree(tree->item, std::move(high), tree->right)};
  return {MakeTree(tree->item, tree->left, std::move(low)), std::move(high)};
}

// A null `item` erases `key`.
Tree Update(const Tree& tree, std::string_view key, const Item& item) {
  if (!tree) return item ? MakeTree(item, nullptr, nullptr) : nullptr;
  const int order = key.compare(tree->item->key);
  if (order == 0 || (item && item->priority > tree->item->priority)) {
    auto [low, high] = Split(tree, key);
    return item ? MakeTree(item, std::move(low), std::move(high)) : Join(low, high);
  }
  if (order < 0) return MakeTree(tree->item, Update(tree->left, key, item), tree->right);
  return MakeTree(tree->item, tree->left, Update(tree->right, key, item));
}

// Returns false once `visit` has.
bool Walk(const Node* node, std::string_view begin, std::string_view end, DiskView::Visitor visit) {
  if (node == nullptr) return true;
  const std::string_view key = node->item->key;
  if (key < begin) return Walk(node->right.get(), begin, end, visit);
  if (key >= end) return Walk(node->left.get(), begin, end, visit);
  return Walk(node->left.get(), begin, end, visit) && visit(key, node->item->value) &&
         Walk(node->right.get(), begin, end, visit);
}

size_t TreeBytes(const Tree& tree) {
  if (!tree) return 0;
  return tree->item->key.size() + tree->item->value.size() + TreeBytes(tree->left) +
         TreeBytes(tree->right);
}

}  // namespace

void MemoryImage::Apply(const DiskBatch& batch) {
  for (const DiskBatch::Change& change : batch.changes) {
    std::shared_ptr<Node::Item> item;
    if (change.value) {
      item = std::make_shared<Node::Item>();
      item->key = change.key;
      item->priority = std::hash<std::string>()(change.key);
      for (const SharedBytes& part : *change.value) item->value += part.view();
    }
    Tree& root = roots_[static_cast<size_t>(change.space)];
    root = Update(root, change.key, item);
  }
}

std::optional<std::string> MemoryImage::Get(Space space, std::string_view key) const {
  const Node* node = roots_[static_cast<size_t>(space)].get();
  while (node != nullptr) {
    const int order = key.compare(node->item->key);
    if (order == 0) return node->item->value;
    node = (order < 0 ? node->left : node->right).get();
  }
  return std::nullopt;
}

void MemoryImage::Scan(Space space, std::string_view begin, std::string_view end,
                       Visitor visit) const {
  Walk(roots_[static_cast<size_t>(space)].get(), begin, end, visit);
}

size_t MemoryImage::Bytes(Space space) const {
  return TreeBytes(roots_[static_cast<size_t>(space)]);
}

void MemoryDisk::Write(DiskBatch batch, Sync /*sync*/, Task done) {
  {
    const std::scoped_lock lock(mutex_);
    image_.Apply(batch);
  }
  if (done) done();
}

std::shared_ptr<const DiskView> MemoryDisk::View() {
  const std::scoped_lock lock(mutex_);
  return std::make_shared<MemoryImage>(image_);
}

}  // namespace quorate::storage
