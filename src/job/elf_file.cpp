#include "job/elf_file.hpp"

#include <cxxabi.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <memory>
#include <string_view>

namespace tenure::detail::job {
namespace {

/// Empty unless the file has it whole.
template <class Entry>
std::vector<Entry> read_table(const journal::RegularFile& file, std::uint64_t offset,
                              std::uint64_t bytes) {
  if (offset > file.bytes() || bytes > file.bytes() - offset) return {};
  std::vector<Entry> table(bytes / sizeof(Entry));
  const std::span room(reinterpret_cast<char*>(table.data()), table.size() * sizeof(Entry));
  if (file.read(room, offset).size() != room.size()) table.clear();
  return table;
}

std::string name_at(const std::vector<char>& names, std::size_t offset) {
  if (offset >= names.size()) return "";
  return {&names[offset], strnlen(&names[offset], names.size() - offset)};
}

}  // namespace

ElfFile::ElfFile(const journal::RegularFile& file) {
  const auto headers = read_table<Elf64_Ehdr>(file, 0, sizeof(Elf64_Ehdr));
  if (headers.empty() || std::memcmp(headers[0].e_ident, ELFMAG, SELFMAG) != 0 ||
      headers[0].e_ident[EI_CLASS] != ELFCLASS64)
    return;
  const Elf64_Ehdr& header = headers[0];
  segments_ = read_table<Elf64_Phdr>(file, header.e_phoff, header.e_phnum * sizeof(Elf64_Phdr));
  const auto sections =
      read_table<Elf64_Shdr>(file, header.e_shoff, header.e_shnum * sizeof(Elf64_Shdr));
  const auto names_in = [&](std::size_t index) {
    return index < sections.size()
               ? read_table<char>(file, sections[index].sh_offset, sections[index].sh_size)
               : std::vector<char>();
  };
  const std::vector<char> section_names = names_in(header.e_shstrndx);
  may_have_lines_ = std::ranges::any_of(sections, [&](const Elf64_Shdr& section) {
    const std::string name = name_at(section_names, section.sh_name);
    return name == ".debug_line" || name == ".gnu_debuglink";
  });
  auto table = std::ranges::find(sections, SHT_SYMTAB, &Elf64_Shdr::sh_type);
  if (table == sections.end())
    table = std::ranges::find(sections, SHT_DYNSYM, &Elf64_Shdr::sh_type);
  if (table == sections.end()) return;
  names_ = names_in(table->sh_link);
  functions_ = read_table<Elf64_Sym>(file, table->sh_offset, table->sh_size);
  std::erase_if(functions_, [](const Elf64_Sym& symbol) {
    return ELF64_ST_TYPE(symbol.st_info) != STT_FUNC || symbol.st_size == 0;
  });
  std::ranges::sort(functions_, {}, &Elf64_Sym::st_value);
}

std::optional<std::uint64_t> ElfFile::address_at(std::uint64_t offset) const {
  for (const Elf64_Phdr& segment : segments_) {
    if (segment.p_type == PT_LOAD && offset - segment.p_offset < segment.p_filesz)
      return offset - segment.p_offset + segment.p_vaddr;
  }
  return std::nullopt;
}

std::string ElfFile::function_at(std::uint64_t address) const {
  const auto after = std::ranges::upper_bound(functions_, address, {}, &Elf64_Sym::st_value);
  if (after == functions_.begin() || address - after[-1].st_value >= after[-1].st_size) return "";
  const std::string name = name_at(names_, after[-1].st_name);
  const std::unique_ptr<char, decltype(&std::free)> plain(
      name.starts_with("_Z") ? abi::__cxa_demangle(name.c_str(), nullptr, nullptr, nullptr)
                             : nullptr,
      &std::free);
  return plain ? plain.get() : name;
}

}  // namespace tenure::detail::job
