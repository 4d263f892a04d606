"""Hosts other than PyTorch. Their arithmetic is exact, so any choice of kernels gives one output."""

import ctypes
import os

import torch

from . import Step

ADD_PTX = b"""
.version 7.0
.target sm_75
.address_size 64
.visible .entry add_to(.param .u64 address, .param .u32 value) {
    .reg .u64 target; .reg .u32 added;
    ld.param.u64 target, [address]; ld.param.u32 added, [value];
    red.global.add.u32 [target], added;
    ret;
}
"""


def under_cupy() -> Step:
    """A graph and eager kernels, on CuPy's own copy of the runtime."""
    import cupy

    stream = cupy.cuda.Stream(non_blocking=True).use()
    source = (cupy.arange(256 * 256) % 5).astype("float32").reshape(256, 256)
    doubled = source * 2
    stream.begin_capture()
    cupy.multiply(source, 2, out=doubled)
    graph = stream.end_capture()

    def step() -> torch.Tensor:
        doubled.fill(0)
        graph.launch(stream)
        return torch.from_numpy((doubled @ source).get())

    return step


def with_barriers(barriers: int) -> Step:
    """A graph of one small kernel that uses so many named barriers."""
    import cupy

    waits = "".join(f'asm volatile("bar.sync {barrier};");' for barrier in range(barriers))
    source = f'extern "C" __global__ void waits(int *out) {{ {waits} out[threadIdx.x] = 1; }}'
    kernel = cupy.RawKernel(source, "waits")
    kernel.compile()
    stream = cupy.cuda.Stream(non_blocking=True).use()
    output = cupy.zeros(64, "int32")
    stream.begin_capture()
    kernel((132_000,), (64,), (output,))
    graph = stream.end_capture()

    def step() -> torch.Tensor:
        graph.launch(stream)
        return torch.from_numpy(output.get())

    return step


def under_jax() -> Step:
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
    import jax

    source = (jax.numpy.arange(256 * 256) % 3).astype("float32").reshape(256, 256)

    def layers(x: jax.Array) -> jax.Array:
        for _ in range(8):
            x = (x @ source) % 7
        return x

    compiled = jax.jit(layers)
    return lambda: torch.tensor(jax.device_get(compiled(source)))


def under_cuda_12() -> Step:
    """A graph and an eager kernel through the runtime that `CUDART_12` names, of CUDA 12.8 or 12.9."""
    runtime = ctypes.CDLL(os.environ["CUDART_12"])
    library, kernel, stream, memory, graph, executable = (ctypes.c_void_p() for _ in range(6))
    value = ctypes.c_uint(7)
    result = ctypes.c_uint()
    zero = ctypes.c_size_t(0)
    four = ctypes.c_size_t(4)

    class Dim3(ctypes.Structure):
        _fields_ = [(axis, ctypes.c_uint) for axis in "xyz"]

    def call(name: str, *arguments: object) -> None:
        if code := getattr(runtime, name)(*arguments):
            raise RuntimeError(f"{name} failed with {code}")

    def launch() -> None:
        arguments = (ctypes.c_void_p * 2)(ctypes.addressof(memory), ctypes.addressof(value))
        call("cudaLaunchKernel", kernel, Dim3(4, 1, 1), Dim3(32, 1, 1), arguments, zero, stream)

    call("cudaMalloc", ctypes.byref(memory), four)
    call("cudaStreamCreate", ctypes.byref(stream))
    call("cudaLibraryLoadData", ctypes.byref(library), ADD_PTX, None, None, 0, None, None, 0)
    call("cudaLibraryGetKernel", ctypes.byref(kernel), library, b"add_to")
    call("cudaStreamBeginCapture", stream, 0)
    launch()
    call("cudaStreamEndCapture", stream, ctypes.byref(graph))
    call("cudaGraphInstantiate", ctypes.byref(executable), graph, zero)

    def step() -> torch.Tensor:
        call("cudaMemsetAsync", memory, 0, four, stream)
        call("cudaGraphLaunch", executable, stream)
        launch()
        call("cudaMemcpy", ctypes.byref(result), memory, four, 2)
        return torch.tensor([result.value])

    return step
