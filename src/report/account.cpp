#include "report/account.hpp"

#include <tenure/base/bytes.hpp>
#include <tenure/report/report.hpp>

#include <fmt/format.h>

#include <algorithm>

namespace tenure {
namespace detail {
namespace {

/// It never breaks quoted code.
std::string wrapped(std::string text) {
  constexpr std::size_t kWidth = 96;
  std::size_t line_start = 0;
  std::size_t last_space = 0;
  bool is_in_code = false;
  for (std::size_t at = 0; at < text.size(); ++at) {
    if (text[at] == '`') is_in_code = !is_in_code;
    if (text[at] == ' ' && !is_in_code) last_space = at;
    if (at < line_start + kWidth || last_space <= line_start) continue;
    text[last_space] = '\n';
    line_start = last_space + 1;
  }
  return text;
}

std::string escaped(std::string_view text) {
  std::string html;
  for (const char letter : text) {
    html += letter == '<' ? "&lt;" : letter == '&' ? "&amp;" : std::string(1, letter);
  }
  return html;
}

Account account_of(const Summary& summary) {
  CycleFigures now = summary.now;
  now.shapes_vary = summary.shapes_vary ? 1 : 0;
  Account account{.subject = fmt::format("Workspace '{}' after {} cycle{}", summary.workspace_name,
                                         now.cycle, now.cycle == 1 ? "" : "s"),
                  .live_bytes = now.live_bytes,
                  .floor_bytes = summary.floor_bytes,
                  .measured = now};
  if (now.warm_heap_bytes == 0) return account;
  if (auto finding = judge_heap(now)) {
    account.findings.push_back(std::move(*finding));
  }
  return account;
}

}  // namespace

std::optional<Finding> judge_heap(const CycleFigures& now) {
  const std::size_t growth = now.heap_bytes - std::min(now.heap_bytes, now.warm_heap_bytes);
  const bool blames_onednn = now.shapes_vary != 0 && now.uses_onednn != 0;
  if (growth < (blames_onednn ? kNotableBytes : kAlarmingBytes)) return std::nullopt;
  return Finding{
      "heap", growth < kAlarmingBytes ? Finding::Tone::Note : Finding::Tone::Warning,
      fmt::format("The heap outside the workspace has grown by {}{}.", format_bytes(growth),
                  now.shapes_vary != 0 ? ", while shapes vary" : ""),
      blames_onednn ? "oneDNN, which runs convolutions, caches kernels and buffers for each shape. "
                      "Set ONEDNN_PRIMITIVE_CACHE_CAPACITY and LRU_CACHE_CAPACITY to a small "
                      "number, such as 8, before the program starts, or pad to fewer shapes."
                    : "`tenure run --record` names the lines for that. Look for objects or "
                      "autograd graphs that are kept, for tensors that are made outside the "
                      "workspace, and for a cache or a leak in native code."};
}

std::vector<AccountRow> rows_of(const Account& account) {
  const auto measured = [&](std::size_t CycleFigures::*field) {
    return account.measured ? std::optional(*account.measured.*field) : std::nullopt;
  };
  std::optional<std::size_t> budget = measured(&CycleFigures::budget_bytes);
  if (budget == 0U) budget.reset();
  std::optional<std::size_t> children = measured(&CycleFigures::child_bytes);
  if (children == 0U) children.reset();
  const std::optional<std::size_t> resident = measured(&CycleFigures::resident_bytes);
  std::optional<std::size_t> wasted = resident ? resident : account.height_bytes;
  if (wasted) *wasted -= std::min(*wasted, account.floor_bytes);
  return {
      {"live_bytes", "live", account.live_bytes, "in use at the last count"},
      {"floor_bytes", "floor", account.floor_bytes, "the most in use at once"},
      {"reserved_bytes", "reserved", account.reserved_bytes,
       "the most held by PyTorch's allocator"},
      {"resident_bytes", "resident", resident, "held in RAM"},
      {"height_bytes", "height", account.height_bytes, "the end of the highest block"},
      {"budget_bytes", "budget", budget, "the most that may be resident"},
      {"on_disk_bytes", "on disk", measured(&CycleFigures::on_disk_bytes), "paged out"},
      {"wasted_bytes", "wasted", wasted, "held beyond the floor"},
      {"heap_bytes", "heap", measured(&CycleFigures::heap_bytes),
       "not ours: objects, caches, tensors"},
      {"mapped_file_bytes", "mapped files", measured(&CycleFigures::mapped_file_bytes),
       "not ours: code and mapped data"},
      {"shared_bytes", "shared", measured(&CycleFigures::shared_bytes),
       "not ours: shared between processes"},
      {"child_bytes", "children", children, "not ours: the most seen in child processes"},
  };
}

std::string printable(std::string text) {
  for (std::size_t at = 0; at < text.size(); ++at) {
    const bool is_upper_control = text[at] == '\xC2' && (text[at + 1] & 0xE0) == 0x80;  // in UTF-8
    if (is_upper_control) text.replace(at, 2, " ");
    if (static_cast<unsigned char>(text[at]) < ' ' || text[at] == '\x7F') text[at] = ' ';
  }
  return text;
}

std::string to_text(const AccountRow& row) {
  return fmt::format("  {:<12} {:>10}  {}", row.name, format_bytes(row.bytes.value_or(0)),
                     row.meaning);
}

std::string to_text(const Finding& finding) {
  return wrapped(
      printable(finding.headline + (finding.detail.empty() ? "" : " ") + finding.detail));
}

std::string to_text(const Account& account) {
  std::string text = printable(account.subject);
  for (const AccountRow& row : rows_of(account)) {
    if (row.bytes) text.append("\n").append(to_text(row));
  }
  for (const Finding& finding : account.findings) text.append("\n\n").append(to_text(finding));
  return text;
}

}  // namespace detail

std::string report_text(const Summary& summary) {
  return detail::to_text(detail::account_of(summary));
}

std::string report_table(const Summary& summary) {
  using detail::escaped;
  const detail::Account account = detail::account_of(summary);
  std::string html = fmt::format("<table><caption>{}</caption>", escaped(account.subject));
  for (const detail::AccountRow& row : rows_of(account)) {
    if (!row.bytes) continue;
    html += fmt::format(R"(<tr><th>{}</th><td>{}</td><td style="text-align:left">{}</td></tr>)",
                        row.name, format_bytes(*row.bytes), row.meaning);
  }
  html += "</table>";
  for (const detail::Finding& finding : account.findings) {
    html += fmt::format("<p><b>{}</b> {}</p>", escaped(finding.headline), escaped(finding.detail));
  }
  return html;
}

}  // namespace tenure
