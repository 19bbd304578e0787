"""Lists the kernels that one run of a compiled GPU program launches, from the program's HLO text."""

import math
import re
from collections import Counter
from collections.abc import Iterator
from typing import Any, Literal, NamedTuple

_HEADER = re.compile(r"(?P<entry>ENTRY )?%(?P<name>\S+) .*\{$")
_INSTRUCTION = re.compile(
    r"%(?P<name>\S+) = (?P<shape>.+?) (?P<opcode>[a-z][a-z-]*)\((?P<operands>[^)]*)\)(?P<rest>.*)"
)
_ARRAY = re.compile(r"([a-z]+)(\d*)\[([\d,]*)\]")

KernelKind = Literal["products", "attention", "all-reduce", "reduce-scatter", "all-gather", "other"]
_EXCHANGES: tuple[KernelKind, ...] = ("all-reduce", "reduce-scatter", "all-gather")


class Launch(NamedTuple):
    kind: KernelKind
    bytes_moved: int
    """The size of the operands and results. That is too much for a kernel that reads only a slice."""
    bytes_read: int
    in_loop: bool


def launches(hlo: str) -> list[Launch]:
    computations: dict[str, list[re.Match[str]]] = {}
    body: list[re.Match[str]] = []
    for line in hlo.splitlines():
        if header := _HEADER.match(line):
            body = computations["ENTRY" if header["entry"] else header["name"]] = []
        elif instruction := _INSTRUCTION.search(line):
            body.append(instruction)

    def run(name: str, in_loop: bool) -> Iterator[Launch]:
        sizes = {each["name"]: _bytes_of(each["shape"]) for each in computations[name]}
        for each in computations[name]:
            if each["opcode"] == "while":
                turns = int(_found(r'known_trip_count":\{"n":"(\d+)', each["rest"]))
                yield from turns * list(run(_found(r"body=%([^,\s]+)", each["rest"]), in_loop=True))
            elif each["opcode"] == "call":
                yield from run(_found(r"to_apply=%([^,\s]+)", each["rest"]), in_loop)
            elif kind := _kind_of(each["opcode"], each["rest"]):
                read = sum(sizes[operand] for operand in re.findall(r"%([^,\s]+)", each["operands"]))
                yield Launch(kind, read + sizes[each["name"]], read, in_loop)

    return list(run("ENTRY", in_loop=False))


def summary(hlo: str) -> dict[str, Any]:
    """Returns the counts of kernels and bytes. A loop's kernels each touch one step, so their bytes are left out."""
    found = launches(hlo)
    kernels = [each for each in found if each.kind not in _EXCHANGES]
    moved: Counter[str] = Counter()
    for each in kernels:
        moved[each.kind] += 0 if each.in_loop else each.bytes_moved
    return {
        "kernels": len(kernels),
        "kernels_in_loops": sum(each.in_loop for each in kernels),
        "cudnn_attention_kernels": sum(each.kind == "attention" for each in kernels),
        "gigabytes_moved": round(moved.total() / 1e9, 1),
        "gigabytes_moved_by_kind": {kind: round(size / 1e9, 1) for kind, size in moved.items()},
        "bytes_sent": {kind: sum(each.bytes_read for each in found if each.kind == kind) for kind in _EXCHANGES},
    }


def _kind_of(opcode: str, attributes: str) -> KernelKind | None:
    """Returns the kind of kernel that an instruction launches, or None if it launches none, like a bitcast."""
    if opcode == "custom-call":
        library = _found(r'custom_call_target="([^"]+)', attributes)
        return "products" if "cublas" in library else "attention" if "cudnn$fmha" in library else "other"
    if exchange := next((kind for kind in _EXCHANGES if opcode in (kind, f"{kind}-start")), None):
        return exchange
    return "other" if opcode in ("fusion", "copy") else None


def _bytes_of(shape: str) -> int:
    """Returns the size of an array or a tuple of arrays. cuBLAS's workspace, whose type is s8, is not moved."""
    return sum(
        math.prod(int(side) for side in sides.split(",") if side) * int(bits or 8) // 8
        for letters, bits, sides in _ARRAY.findall(shape)
        if letters + bits != "s8"
    )


def _found(pattern: str, text: str) -> str:
    if not (match := re.search(pattern, text)):
        raise ValueError(f"{pattern} is not in the instruction that ends {text[:200]}")
    return match[1]
