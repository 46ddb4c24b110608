# ruff: noqa: F821  (lit defines `config`)
import os

import lit.formats

config.name = "dlc"
config.test_format = lit.formats.ShTest()
config.suffixes = [".mlir", ".test"]
config.test_source_root = os.path.dirname(__file__)
config.environment["PATH"] = os.pathsep.join(
    [config.dlc_tools_dir, config.llvm_tools_dir, os.environ["PATH"]]
)
config.environment["DLC_CACHE_DIR"] = os.path.join(config.test_exec_root, "cache")
