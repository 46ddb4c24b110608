"""Fills FOLDER/onnx and FOLDER/arrays with the fuzzers' first inputs."""

import sys
from pathlib import Path

import numpy as np
import onnx
from onnx.backend.test.loader import load_model_tests


def name_dimensions(model: onnx.ModelProto) -> None:
    """The fuzzer then also imports the model over ranges."""
    stored = {tensor.name for tensor in model.graph.initializer}
    for value in model.graph.input:
        for dim in value.type.tensor_type.shape.dim:
            if dim.dim_value > 1 and value.name not in stored:
                dim.dim_param = f"n{dim.dim_value}"


def write_models(folder: Path) -> None:
    """The onnx package's cases. Short inputs become initializers, so that they mutate too."""
    for kind in ("node", "simple", "pytorch-converted", "pytorch-operator"):
        for case in load_model_tests(kind=kind):
            source = Path(case.model_dir)
            model = onnx.load(source / "model.onnx")
            for index, value in enumerate(model.graph.input):
                data = source / "test_data_set_0" / f"input_{index}.pb"
                if data.exists() and value.type.HasField("tensor_type"):
                    tensor = onnx.load_tensor(data)
                    if index > 0 and len(tensor.dims) <= 1:
                        tensor.name = value.name
                        model.graph.initializer.append(tensor)
            if model.ByteSize() <= 2048:
                onnx.save(model, folder / case.name)
                name_dimensions(model)
                onnx.save(model, folder / f"{case.name}-named")


def write_arrays(folder: Path) -> None:
    x = np.arange(24).reshape(2, 3, 4)
    arrays = {
        "plain": x.astype("f4"),
        "swapped": x.astype(">i8"),
        "fortran": np.asfortranarray(x, "f2"),
        "bools": x > 5,
        "scalar": np.float64(1),
        "empty": np.zeros((0, 3), "u1"),
    }
    for name, array in arrays.items():
        np.save(folder / name, array)
        np.savez(folder / name, a=array, b=x)
        np.savez_compressed(folder / f"{name}-compressed", a=array)


if __name__ == "__main__":
    for name, write in [("onnx", write_models), ("arrays", write_arrays)]:
        (target := Path(sys.argv[1], name)).mkdir(parents=True, exist_ok=True)
        write(target)
