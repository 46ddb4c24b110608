#include "Kernel.h"

#include <algorithm>
#include <sstream>
#include <unordered_map>

namespace standin {
namespace {

constexpr size_t kMaxSharedBytes = 48 << 10, kMaxParameters = 4096 / 8;

size_t numberAfter(const std::string &text, const std::string &mark) {
  size_t at = text.find(mark);
  return at == std::string::npos
             ? 0
             : std::stoul(text.substr(at + mark.size(), 20));
}

std::vector<std::string> wordsOf(std::string text) {
  std::ranges::replace_if(
      text,
      [](char c) {
        return std::string_view(",{}[]()").find(c) != std::string::npos;
      },
      ' ');
  std::istringstream stream(text);
  std::vector<std::string> words;
  for (std::string word; stream >> word;)
    words.push_back(word);
  return words;
}

class KernelParser {
public:
  /// `head` goes from the kernel's name to its body.
  Kernel parse(const std::string &head, const std::string &body) {
    kernel.name = wordsOf(head).front();
    for (const char *name : {"0", "%tid.x", "%ctaid.x"})
      registerOf(name);
    for (const std::string &word : wordsOf(head))
      if (word.starts_with(kernel.name + "_param_")) {
        registerOf(word);
        ++kernel.parameters;
      }
    kernel.requiredThreads = numberAfter(head, ".reqntid");
    std::istringstream statements(body);
    for (std::string statement; std::getline(statements, statement, ';');)
      parseStatement(statement);
    for (auto &[index, label] : branches)
      kernel.code[index].target = labels.at(label);
    if (kernel.sharedBytes > kMaxSharedBytes ||
        kernel.parameters > kMaxParameters)
      throw Failure{kInvalidPtx, kernel.name + " exceeds a limit"};
    return std::move(kernel);
  }

private:
  uint32_t add(const std::string &name, uint64_t value) {
    auto [known, isNew] = numbers.try_emplace(name, kernel.registers.size());
    if (isNew)
      kernel.registers.push_back(value);
    return known->second;
  }

  uint32_t registerOf(const std::string &word) {
    if (word.starts_with("0f") || word.starts_with("0d"))
      return add(word, std::stoull(word.substr(2), nullptr, 16));
    if (word[0] == '-' || isdigit(word[0]))
      return add(word, std::stoull(word, nullptr, 0));
    if (word.find('.') != std::string::npos && numbers.size() > kBlockId &&
        !numbers.contains(word))
      throw Failure{kInvalidPtx, "unknown register " + word};
    return add(word, 0xdeadbeefdeadbeef);
  }

  void parseStatement(const std::string &statement) {
    std::vector<std::string> words = wordsOf(statement);
    auto word = words.begin();
    for (; word != words.end() && word->ends_with(':'); ++word)
      labels[word->substr(0, word->size() - 1)] = std::ssize(kernel.code);
    if (word == words.end() || *word == ".reg" || *word == ".pragma")
      return;
    if (*word == ".shared") {
      add(words.end()[-2], kernel.sharedBytes);
      kernel.sharedBytes += std::stoul(words.back());
      return;
    }
    Instruction instruction;
    if (word->starts_with('@')) {
      instruction.guardValue = (*word)[1] != '!';
      instruction.guard = registerOf(word->substr(2 - instruction.guardValue));
      ++word;
    }
    const std::string &opcode = *word++;
    size_t first = statement.find_first_not_of(" \t", statement.find(opcode) +
                                                          opcode.size());
    decode(opcode, first < statement.size() && statement[first] == '{',
           instruction);
    kernel.synchronizes |= opcode.find(".sync") != std::string::npos;
    if (opcode.starts_with("bra"))
      branches.emplace_back(kernel.code.size(), *word++);
    for (; word != words.end(); ++word) {
      size_t plus = word->find('+');
      if (plus != std::string::npos)
        instruction.offsets.at(instruction.count) =
            std::stoll(word->substr(plus + 1));
      instruction.operands.at(instruction.count++) =
          registerOf(word->substr(0, plus));
    }
    kernel.code.push_back(instruction);
  }

  Kernel kernel;
  std::unordered_map<std::string, uint32_t> numbers;
  std::unordered_map<std::string, int64_t> labels;
  std::vector<std::pair<size_t, std::string>> branches;
};

} // namespace

Program parsePtx(const std::string &text) {
  std::string code;
  std::istringstream lines(text);
  for (std::string line; std::getline(lines, line);)
    code += line.substr(0, line.find("//")) + "\n";
  Program program{int(numberAfter(code, ".target sm_"))};
  const std::string entry = ".entry ";
  for (size_t at = 0; (at = code.find(entry, at)) != std::string::npos;) {
    at += entry.size();
    size_t begin = code.find("\n{", at), end = code.find("\n}\n", begin);
    Kernel kernel = KernelParser().parse(code.substr(at, begin - at),
                                         code.substr(begin, end - begin));
    program.kernels[kernel.name] = std::move(kernel);
  }
  return program;
}

} // namespace standin
