dlc_tablegen(DlcTransformsGen Passes.td Passes.h.inc "-gen-pass-decls -name=DlcTransform")
