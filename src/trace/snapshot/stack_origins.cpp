#include "trace/snapshot/stack_origins.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "trace/passes.hpp"
#include "trace/short_line.hpp"

namespace tenure::detail {
namespace {

/// Only so much of a path or a function's name is looked at.
constexpr std::size_t kMostFrameBytes = 512;

/// The word between the two, if that is how the text starts.
std::string_view word_between(std::string_view text, std::string_view before,
                              std::string_view after) {
  if (!text.starts_with(before)) return {};
  text.remove_prefix(before.size());
  const std::string_view word = text.substr(0, text.find(':'));
  return text.substr(word.size()).starts_with(after) ? word : std::string_view();
}

/// Such as `aten::addmm` or `AddmmBackward0`, or empty.
std::string operator_of(std::string_view function) {
  const std::string_view name = word_between(function, "at::_ops::", "::call(");
  if (!name.empty()) return as_one_short_line(fmt::format("aten::{}", name));
  return as_one_short_line(word_between(function, "torch::autograd::generated::", "::apply("));
}

std::string_view pass_of(std::string_view path, std::string_view function) {
  if (function.starts_with("torch::autograd::Engine::") ||
      (path.ends_with("/torch/autograd/__init__.py") &&
       (function == "backward" || function == "grad"))) {
    return kBackward;
  }
  if (path.ends_with("/torch/optim/optimizer.py") && function == "wrapper") return kOptimizer;
  if (path.ends_with("/torch/nn/modules/module.py") && function == "_call_impl") return kForward;
  return {};
}

/// Nothing for a frame of C++. PyTorch is in every stack, so it counts as the system.
std::optional<SourceOwner> owner_of_frame(std::string_view path, std::string_view function) {
  if (!path.starts_with('<') && !path.ends_with(".py") && function != "<module>")
    return std::nullopt;
  const SourceOwner owner = owner_of_source(path);
  const bool is_of_pytorch = contains_any(
      path, {"-packages/torch/", "/torch/_", "/torch/autograd/", "/torch/nn/", "/torch/optim/"});
  const bool is_command = owner == SourceOwner::Unsure && !path.starts_with('<');
  return is_of_pytorch || is_command ? SourceOwner::System : owner;
}

}  // namespace

const StackOrigins::Frame& StackOrigins::frame(Pickle::Id id) {
  const auto [entry, is_new] = frames_.try_emplace(id);
  Frame& frame = entry->second;
  if (!is_new) return frame;

  const std::string_view whole_path = pickle_.text(pickle_.field(id, "filename"));
  std::string path(
      whole_path.substr(whole_path.size() - std::min(whole_path.size(), kMostFrameBytes)));
  std::replace(path.begin(), path.end(), '\\', '/');
  const std::string_view function =
      pickle_.text(pickle_.field(id, "name")).substr(0, kMostFrameBytes);
  frame.owner = owner_of_frame(path, function);
  frame.array_type = pass_of(path, function);
  if (!frame.owner) frame.label = operator_of(function);
  if (frame.owner >= SourceOwner::Package) {
    frame.source_line = fmt::format("{}:{}", as_one_short_line(path.substr(path.rfind('/') + 1)),
                                    pickle_.integer(pickle_.field(id, "line")).value_or(0));
  }
  return frame;
}

StackOrigins::Verdict StackOrigins::judge(Pickle::Id frames) {
  const Frame* const none = &frame(Pickle::kNothing);
  Verdict verdict{none, none, {}};
  for (const Pickle::Id id : pickle_.list(frames)) {
    const Frame& each = frame(id);
    if (each.owner > verdict.line->owner) verdict.line = &each;
    if (!each.label.empty()) verdict.label = &each;
    // The innermost pass counts, since an optimizer's closure runs the other two. But modules
    // that checkpointing runs again belong to the backward pass.
    if (verdict.array_type.empty() || each.array_type == kBackward) {
      verdict.array_type = each.array_type;
    }
  }
  return verdict;
}

StackOrigin StackOrigins::of(Pickle::Id frames) {
  auto found = stacks_.find(frames);
  if (found == stacks_.end()) found = stacks_.emplace(frames, judge(frames)).first;
  const Verdict& verdict = found->second;
  return {verdict.line->source_line, verdict.label->label, verdict.array_type,
          verdict.line->owner.has_value()};
}

}  // namespace tenure::detail
