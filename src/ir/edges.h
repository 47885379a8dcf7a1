#pragma once

#include <cstddef>
#include <iterator>
#include <span>
#include <vector>

// The two ends of a graph's edges. Both lists live in the graph's own memory, and only the graph edits them.
namespace ortolan::impl::ir {

class Graph;
class Node;
class Value;

/// One read of a value by a node: a link in the value's list of users.
struct Use {
  Node* user;
  /// The entry among the user's inputs or captures.
  Value** slot;
  Use* previous;
  Use* next;
};

/// A node's inputs, outputs or captures. Copy it to a vector to make a list of your own.
class ValueList : public std::span<Value* const> {
 public:
  ValueList() = default;
  operator std::vector<Value*>() const { return {begin(), end()}; }
  bool operator==(const ValueList& other) const;
  bool operator==(const std::vector<Value*>& other) const;

 private:
  friend class Graph;
  explicit ValueList(std::span<Value* const> values) : span(values) {}

  /// One for each value, unless they are outputs.
  Use* uses_ = nullptr;
};

/// The nodes that read a value, oldest first. They are linked, so that one of thousands leaves in constant time.
class Users {
 public:
  class Iterator {
   public:
    using iterator_category = std::forward_iterator_tag;
    using value_type = Node*;
    using difference_type = std::ptrdiff_t;

    Iterator() = default;
    explicit Iterator(const Use* use) : use_(use) {}

    Node* const& operator*() const { return use_->user; }
    Iterator& operator++() { return *this = Iterator(use_->next); }
    Iterator operator++(int) {
      const Iterator before = *this;
      ++*this;
      return before;
    }
    bool operator==(const Iterator&) const = default;

   private:
    const Use* use_ = nullptr;
  };

  Iterator begin() const { return Iterator(first_); }
  static Iterator end() { return {}; }
  size_t size() const { return size_; }
  bool empty() const { return size_ == 0; }
  Node* front() const { return first_->user; }

 private:
  friend class Graph;
  void add(Use& use);
  void drop(const Use& use);

  Use* first_ = nullptr;
  Use* last_ = nullptr;
  size_t size_ = 0;
};

}  // namespace ortolan::impl::ir
