#include "Rules.h"

namespace dlc::importer {

const llvm::StringMap<Rule> &allRules() {
  static const llvm::StringMap<Rule> rules = [] {
    llvm::StringMap<Rule> byOp;
    for (Rules (*family)() : {
             activationRules,
             arithmeticRules,
             attentionRules,
             controlFlowRules,
             indexingRules,
             lossRules,
             matrixRules,
             movementRules,
             normalizationRules,
             randomRules,
             recurrentRules,
             reductionRules,
             resizeRules,
             sourceRules,
             topKRules,
             windowRules,
         })
      for (const Rule &rule : family())
        byOp.try_emplace(rule.op, rule);
    return byOp;
  }();
  return rules;
}

const Rule *findRule(llvm::StringRef op) {
  auto found = allRules().find(op);
  return found == allRules().end() ? nullptr : &found->second;
}

} // namespace dlc::importer
