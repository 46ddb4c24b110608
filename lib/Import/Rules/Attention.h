// What the forms of attention share.
#ifndef DLC_LIB_IMPORT_RULES_ATTENTION_H
#define DLC_LIB_IMPORT_RULES_ATTENTION_H

#include "Rules.h"

namespace dlc::importer {

/// The heads at input `past`, if it is given, followed by `latest`.
Tensor afterPast(Node &node, int past, Tensor latest);

} // namespace dlc::importer

#endif // DLC_LIB_IMPORT_RULES_ATTENTION_H
