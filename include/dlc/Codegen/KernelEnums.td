// Apart from KernelOps.td, because TableGen emits every enum that it can see.
#ifndef DLC_KERNEL_ENUMS_TD
#define DLC_KERNEL_ENUMS_TD

include "mlir/IR/EnumAttr.td"

def Dlck_Sweep : I32EnumAttr<"Sweep", "the order of a nest's tiles", [
    I32EnumAttrCase<"Rows", 0, "rows">, I32EnumAttrCase<"Panels", 1, "panels">,
    I32EnumAttrCase<"Slabs", 2, "slabs">, I32EnumAttrCase<"Bands", 3, "bands">,
    I32EnumAttrCase<"Strips", 4, "strips">,
    I32EnumAttrCase<"Decoded", 5, "decoded">]> {
  let cppNamespace = "::dlc::kernel";
  let genSpecializedAttr = 0;
}

def Dlck_Dot : I32EnumAttr<"Dot", "what a word of a factor holds", [
    I32EnumAttrCase<"UnsignedBySigned", 0, "u8_s8">,
    I32EnumAttrCase<"Signed", 1, "s8_s8">, I32EnumAttrCase<"Unsigned", 2, "u8_u8">,
    I32EnumAttrCase<"Pairs", 3, "s16_s16">,
    I32EnumAttrCase<"ShortSums", 4, "u8_s8_summed_in_s16">]> {
  let cppNamespace = "::dlc::kernel";
}

def Dlck_Routine : I32EnumAttr<"Routine", "what a routine computes", [
    I32EnumAttrCase<"Scatter", 0, "scatter">, I32EnumAttrCase<"Sort", 1, "sort">,
    I32EnumAttrCase<"Prefix", 2, "prefix">,
    I32EnumAttrCase<"Suppress", 3, "suppress">,
    I32EnumAttrCase<"Merge", 4, "merge">, I32EnumAttrCase<"Totals", 5, "totals">,
    I32EnumAttrCase<"Bases", 6, "bases">]> {
  let cppNamespace = "::dlc::kernel";
}

#endif // DLC_KERNEL_ENUMS_TD
