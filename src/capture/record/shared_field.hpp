// Access to a field of a mapped file that another thread or process reads at any moment.
#pragma once

#include <atomic>
#include <type_traits>

namespace stepscope {

template <typename T>
void store_shared(T& field, std::type_identity_t<T> value) noexcept {
  static_assert(std::atomic_ref<T>::is_always_lock_free);
  std::atomic_ref<T>(field).store(value, std::memory_order_release);
}

template <typename T>
T load_shared(T& field) noexcept {
  return std::atomic_ref<T>(field).load(std::memory_order_acquire);
}

}  // namespace stepscope
