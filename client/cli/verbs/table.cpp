#include <array>

#include "client/cli/verbs/verbs.hpp"

namespace convene::cli {

std::span<const Verb* const> all_verbs() {
  static constexpr std::array verbs{&create_verb, &add_verb,    &expect_verb,    &done_verb,  &go_verb,
                                    &run_verb,    &once_verb,   &ready_verb,     &wait_verb,  &clear_verb,
                                    &arrive_verb, &put_verb,    &work_verb,      &close_verb, &lock_verb,
                                    &repair_verb, &signal_verb, &broadcast_verb, &set_verb,   &get_verb,
                                    &ls_verb,     &status_verb, &resize_verb,    &rm_verb,    &gc_verb};
  return verbs;
}

}  // namespace convene::cli
